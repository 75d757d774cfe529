"""The eight features of Naganoor et al., for 20 ms windows. None depends on the source's gain."""

import numpy as np

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.features.mel import HANN_WINDOW
from streamseg.engine.grid import SAMPLE_RATE, WINDOW_SAMPLES
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.vector_math import compute_dot_product

PROSODIC_FEATURE_NAMES = ("pitch", "zero_crossings", "log_energy", "voicing")
HIGHER_ORDER_FEATURE_NAMES = ("skewness", "kurtosis", "dov", "vov")
FEATURE_NAMES = PROSODIC_FEATURE_NAMES + HIGHER_ORDER_FEATURE_NAMES
FEATURE_COUNT = len(FEATURE_NAMES)
VOICING_INDEX = FEATURE_NAMES.index("voicing")

#: The samples up to a window's end that are read. Log energy is relative to their power.
CONTEXT_SAMPLES = SAMPLE_RATE // 2
MIN_PERIOD_SAMPLES = SAMPLE_RATE // 400
MAX_PERIOD_SAMPLES = SAMPLE_RATE // 60
#: A window is voiced if its normalised autocorrelation exceeds this.
VOICED_CORRELATION = 0.6
#: Multiples of the period correlate as well as the period, so long periods lose this fraction.
LONG_PERIOD_PENALTY = 0.15
#: The paper's epsilon, as a fraction of the highest column sum of the bispectrum.
BISPECTRUM_THRESHOLD = 0.02

_EPSILON = 1e-20
_BIN_COUNT = WINDOW_SAMPLES // 2 + 1
_GOERTZEL_COEFFICIENTS = 2 * np.cos(2 * np.pi * np.arange(_BIN_COUNT) / WINDOW_SAMPLES)


@kernel
def compute_features(audio: Float32Array, window_ends: Int64Array) -> Float32Array:
    """Return the features, (windows, FEATURE_COUNT), of several windows of 16 kHz `audio`.

    `window_ends` are sample indices, each at least CONTEXT_SAMPLES.
    """
    features = np.empty((len(window_ends), FEATURE_COUNT), np.float32)
    for index in range(len(window_ends)):
        end = window_ends[index]
        store_window_features(audio[end - CONTEXT_SAMPLES : end], features[index])
    return features


@subroutine
def store_window_features(context: Float32Array, features: Float32Array) -> None:
    """Store in `features` those of the window at the end of `context`, (CONTEXT_SAMPLES,)."""
    window = context[CONTEXT_SAMPLES - WINDOW_SAMPLES :]
    pitch, voicing = _estimate_pitch(context)
    zero_crossings, skewness, kurtosis = _compute_waveform_statistics(window)
    window_power = compute_dot_product(window, window) / WINDOW_SAMPLES
    context_power = compute_dot_product(context, context) / CONTEXT_SAMPLES
    log_energy = np.log(window_power / (context_power + _EPSILON) + 1e-6)
    column_sums = _compute_bispectrum_column_sums(_compute_magnitudes(window))
    density, variability = _compute_voicing_statistics(column_sums)
    features[0] = pitch
    features[1] = zero_crossings
    features[2] = log_energy
    features[3] = voicing
    features[4] = skewness
    features[5] = kurtosis
    features[6] = density
    features[7] = variability


@subroutine
def _estimate_pitch(context: Float32Array) -> tuple[float, float]:
    """Return the last window's pitch in Hz, 0 if unvoiced, and its probability of voicing."""
    start = len(context) - WINDOW_SAMPLES
    window = context[start:]
    window_energy = float(compute_dot_product(window, window))
    shifted_energy = window_energy
    best_correlation = 0.0
    best_period = MAX_PERIOD_SAMPLES
    best_score = 0.0
    for period in range(1, MAX_PERIOD_SAMPLES + 1):
        shifted = context[start - period :]
        entering = shifted[0]
        leaving = shifted[WINDOW_SAMPLES]
        shifted_energy = max(shifted_energy + entering * entering - leaving * leaving, 0.0)
        if period >= MIN_PERIOD_SAMPLES:
            product = compute_dot_product(window, shifted)
            correlation = min(product / (np.sqrt(window_energy * shifted_energy) + _EPSILON), 1.0)
            score = correlation * (1 - LONG_PERIOD_PENALTY * period / MAX_PERIOD_SAMPLES)
            if score > best_score:
                best_correlation = correlation
                best_period = period
                best_score = score
    pitch = SAMPLE_RATE / best_period if best_correlation > VOICED_CORRELATION else 0.0
    voicing = 1 / (1 + np.exp(10 * (VOICED_CORRELATION - best_correlation)))
    return pitch, voicing


@subroutine
def _compute_waveform_statistics(window: Float32Array) -> tuple[float, float, float]:
    """Return the zero crossings, the skewness and the kurtosis (equations 1 and 2)."""
    zero_crossings = 0.0
    total = float(window[0])
    for index in range(1, WINDOW_SAMPLES):
        zero_crossings += (window[index] < 0) != (window[index - 1] < 0)
        total += window[index]
    square_sum = 0.0
    cube_sum = 0.0
    fourth_power_sum = 0.0
    for index in range(WINDOW_SAMPLES):
        deviation = window[index] - total / WINDOW_SAMPLES
        square = deviation * deviation
        square_sum += square
        cube_sum += square * deviation
        fourth_power_sum += square * square
    variance = square_sum / WINDOW_SAMPLES + _EPSILON
    skewness = cube_sum / WINDOW_SAMPLES / variance**1.5
    kurtosis = fourth_power_sum / WINDOW_SAMPLES / (variance * variance)
    return zero_crossings, skewness, kurtosis


@subroutine
def _compute_magnitudes(window: Float32Array) -> Float32Array:
    """Return the magnitude spectrum, with a peak of 1, by Goertzel's recurrence in every bin."""
    latest_states = np.zeros(_BIN_COUNT)
    previous_states = np.zeros(_BIN_COUNT)
    for index in range(0, WINDOW_SAMPLES, 2):
        first_sample = window[index] * HANN_WINDOW[index]
        second_sample = window[index + 1] * HANN_WINDOW[index + 1]
        for bin_index in range(_BIN_COUNT):
            coefficient = _GOERTZEL_COEFFICIENTS[bin_index]
            latest = latest_states[bin_index]
            intermediate = first_sample + coefficient * latest - previous_states[bin_index]
            latest_states[bin_index] = second_sample + coefficient * intermediate - latest
            previous_states[bin_index] = intermediate
    magnitudes = np.empty(_BIN_COUNT, np.float32)
    for bin_index in range(_BIN_COUNT):
        coefficient = _GOERTZEL_COEFFICIENTS[bin_index]
        latest = latest_states[bin_index]
        previous = previous_states[bin_index]
        power = latest * latest + previous * previous - coefficient * latest * previous
        magnitudes[bin_index] = np.sqrt(abs(power))
    return _scale_to_unit_peak(magnitudes)


@subroutine
def _compute_bispectrum_column_sums(magnitudes: Float32Array) -> Float32Array:
    """Return the sum over f of |X(f) X(g) X*(f + g)| for each bin g, scaled to a peak of 1.

    That sum is |X(g)| times the circular autocorrelation of |X|, so no 2-D array is needed.
    """
    periodic = np.empty(WINDOW_SAMPLES + _BIN_COUNT, np.float32)
    column_sums = np.empty(_BIN_COUNT, np.float32)
    for index in range(_BIN_COUNT):
        magnitude = magnitudes[index]
        periodic[index] = magnitude
        periodic[WINDOW_SAMPLES - index] = magnitude
        periodic[WINDOW_SAMPLES + index] = magnitude
    for column in range(_BIN_COUNT):
        # The products are symmetric about -column / 2, so half a period gives the whole sum.
        start = WINDOW_SAMPLES - column // 2
        half_period = periodic[start : start + WINDOW_SAMPLES // 2 + 1 - column % 2]
        total = 2 * compute_dot_product(half_period, periodic[start + column - WINDOW_SAMPLES :])
        if column % 2 == 0:
            total -= half_period[0] * half_period[0] + half_period[-1] * half_period[-1]
        column_sums[column] = magnitudes[column] * total
    return _scale_to_unit_peak(column_sums)


@subroutine
def _scale_to_unit_peak(values: Float32Array) -> Float32Array:
    peak = _EPSILON
    for index in range(len(values)):
        peak = max(peak, float(values[index]))
    for index in range(len(values)):
        values[index] /= peak
    return values


@subroutine
def _compute_voicing_statistics(column_sums: Float32Array) -> tuple[float, float]:
    """Return the density and the variability of voicing (equations 6 to 8)."""
    mean = 0.0
    for column in range(_BIN_COUNT):
        mean += column_sums[column] / _BIN_COUNT
    excess_sum = 0.0
    square_sum = 0.0
    peak_count = 0
    first_peak = 0
    last_peak = 0
    for column in range(_BIN_COUNT):
        excess = column_sums[column] - mean
        if excess > BISPECTRUM_THRESHOLD:
            first_peak = first_peak if peak_count else column
            last_peak = column
            peak_count += 1
            excess_sum += excess
            square_sum += excess * excess
    # The distances between consecutive peaks add up to the distance from the first to the last.
    density = (last_peak - first_peak) / max(peak_count, 1)
    variability = peak_count * (square_sum - excess_sum * excess_sum / _BIN_COUNT) / _BIN_COUNT
    return density, variability
