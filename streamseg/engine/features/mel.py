"""Log-mel spectra as Gracia et al. define them, relative to a running mean of the power."""

import numpy as np

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.features.fft import BIN_COUNT, FFT_SIZE, compute_power_spectra
from streamseg.engine.grid import HOP_SAMPLES, SAMPLE_RATE, WINDOW_SAMPLES
from streamseg.engine.jit import exact_kernel, subroutine
from streamseg.engine.parameters import FeatureParameters
from streamseg.engine.records import Record, create_record

BAND_COUNT = 50
PRE_EMPHASIS = 0.97
#: The samples before its own hop that a spectrum reads: the window's overlap and the pre-emphasis.
CONTEXT_SAMPLES = WINDOW_SAMPLES - HOP_SAMPLES + 1
#: Far below the quantisation noise of 16-bit audio; it keeps digital silence finite.
MIN_MEAN_POWER = 1e-12

HANN_WINDOW = np.hanning(WINDOW_SAMPLES + 1)[:-1]
_HANN_WINDOW_FLOAT32 = HANN_WINDOW.astype(np.float32)


class NormalizerState(Record):
    """One stream's running mean of the band power."""

    time_constant_spectra: float
    log_floor: float
    mean_power: float
    #: The spectra that the mean covers; it stops growing at the time constant.
    spectrum_count: float


def create_normalizer_state(parameters: FeatureParameters) -> NormalizerState:
    """Return the state at the start of a stream."""
    return create_record(
        NormalizerState,
        time_constant_spectra=parameters.mean_power_time_constant_spectra,
        log_floor=parameters.log_floor,
    )


def build_filterbank(warp: float = 1.0) -> tuple[Float64Array, Float32Array]:
    """Build triangular mel filters from 1 to 8000 Hz.

    Args:
        warp: above 1, this imitates a shorter vocal tract. Its effect vanishes towards 8000 Hz.

    Returns:
        The filters' corners in FFT bins, (bands + 2,), and their weights, (bands, bins).
    """
    nyquist_hz = SAMPLE_RATE / 2
    mels = np.linspace(np.log1p(1 / 700), np.log1p(nyquist_hz / 700), BAND_COUNT + 2)
    corners_hz = np.interp(
        700 * np.expm1(mels), [0, 5000 * warp, nyquist_hz], [0, 5000, nyquist_hz]
    )
    corners = corners_hz * FFT_SIZE / SAMPLE_RATE
    return corners, build_triangles(corners, np.arange(BIN_COUNT)).astype(np.float32)


def build_triangles(corners: Float64Array, frequencies: np.ndarray) -> Float64Array:
    """Sample triangles of height 1, one for each three consecutive `corners`.

    Returns:
        Weights shaped (len(corners) - 2, len(frequencies)).
    """
    low = corners[:-2, None]
    centre = corners[1:-1, None]
    high = corners[2:, None]
    rising = (frequencies - low) / (centre - low)
    falling = (high - frequencies) / (high - centre)
    return np.asarray(np.minimum(rising, falling).clip(min=0))


_CORNERS, _WEIGHTS = build_filterbank()


@exact_kernel
def compute_log_mel(audio: Float32Array, state: NormalizerState) -> Float32Array:
    """Return normalised log-mel spectra, (frames * 2, bands), and update `state`.

    `audio` is CONTEXT_SAMPLES of context followed by whole frames.
    """
    spectra = _compute_band_power(audio, HOP_SAMPLES, _CORNERS, _WEIGHTS)
    _normalize_band_power(spectra, state)
    return spectra


def compute_mel_power(
    audio: Float32Array, *, hop_samples: int = HOP_SAMPLES, warp: float = 1.0
) -> Float32Array:
    """Return the band powers, (spectra, bands), of the largest even number of whole windows.

    The window of spectrum i starts at `audio[1 + i * hop_samples]`. For `warp`, see
    `build_filterbank`.
    """
    corners, weights = (_CORNERS, _WEIGHTS) if warp == 1 else build_filterbank(warp)
    return _band_power_kernel(audio, hop_samples, corners, weights)


@subroutine
def _compute_band_power(
    audio: Float32Array, hop_samples: int, corners: Float64Array, weights: Float32Array
) -> Float32Array:
    pair_count = ((len(audio) - WINDOW_SAMPLES - 1) // hop_samples + 1) // 2
    band_power = np.empty((2 * pair_count, BAND_COUNT), np.float32)
    signals = np.empty(2 * FFT_SIZE, np.float32)
    scratch = np.empty(2 * FFT_SIZE, np.float32)
    power_spectra = np.empty((2, BIN_COUNT), np.float32)
    for pair in range(pair_count):
        for row in range(2):
            source = audio[(2 * pair + row) * hop_samples :]
            signal = signals[row * FFT_SIZE :]
            for index in range(WINDOW_SAMPLES):
                emphasized = source[index + 1] - np.float32(PRE_EMPHASIS) * source[index]
                signal[index] = emphasized * _HANN_WINDOW_FLOAT32[index]
            for index in range(WINDOW_SAMPLES, FFT_SIZE):
                signal[index] = 0
        compute_power_spectra(signals, scratch, power_spectra)
        for band in range(BAND_COUNT):
            first_power = np.float32(0)
            second_power = np.float32(0)
            for index in range(np.uint32(corners[band] + 1), np.uint32(corners[band + 2] + 1)):
                first_power += weights[band, index] * power_spectra[0, index]
                second_power += weights[band, index] * power_spectra[1, index]
            band_power[2 * pair, band] = first_power
            band_power[2 * pair + 1, band] = second_power
    return band_power


@subroutine
def _normalize_band_power(power: Float32Array, state: NormalizerState) -> None:
    """Replace `power`, (spectra, bands), by log(power / running mean + floor); update `state`.

    The result does not depend on the source's gain.
    """
    log_floor = np.float32(state.log_floor)
    for row in range(len(power)):
        total = np.float32(0)
        for band in range(BAND_COUNT):
            total += power[row, band]
        state.spectrum_count = min(state.spectrum_count + 1, state.time_constant_spectra)
        deviation = total / BAND_COUNT + MIN_MEAN_POWER - state.mean_power
        state.mean_power += deviation / state.spectrum_count  # type: ignore[assignment]
        scale = np.float32(1 / state.mean_power)
        for band in range(BAND_COUNT):
            power[row, band] = np.log(power[row, band] * scale + log_floor)


# As subroutines these two are inlined into `compute_log_mel`; as kernels Python can call them.
_band_power_kernel = exact_kernel(_compute_band_power)
normalize_band_power = exact_kernel(_normalize_band_power)
