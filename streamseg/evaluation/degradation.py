"""Simulate noise, reverberation and telephone lines, for training and for evaluation.

All audio arguments are mono at 16 kHz, with shape (samples,).
"""

import numpy as np
from scipy import signal

from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE

#: The compression parameter of G.711 mu-law.
MU = 255
#: The largest magnitude of a signed 8-bit code.
MAX_MULAW_CODE = 127


def compute_power(audio: Float32Array) -> float:
    """Return the mean square of `audio`, plus an epsilon that keeps it positive for silence."""
    return float(np.dot(audio, audio)) / len(audio) + 1e-20


def scale_to_snr(noise: Float32Array, speech_power: float, snr_db: float) -> Float32Array:
    """Return `noise` scaled so that its power is `snr_db` decibels below `speech_power`."""
    gain = np.sqrt(speech_power / compute_power(noise)) * 10 ** (-snr_db / 20)
    return noise * np.float32(gain)


def loop_audio(audio: Float32Array, start: int, length: int) -> Float32Array:
    """Return `length` samples of `audio` from index `start`, wrapping around at its end."""
    return audio.take(np.arange(start, start + length), mode="wrap")


def apply_reverberation(audio: Float32Array, impulse_response: Float32Array) -> Float32Array:
    """Convolve `audio` with `impulse_response`, preserving its length and power.

    Timing is also preserved if `impulse_response` starts at the direct path.
    """
    reverberant: Float32Array = signal.oaconvolve(audio, impulse_response)[: len(audio)]
    return scale_to_snr(reverberant, compute_power(audio), 0)


def simulate_telephone_line(
    audio: Float32Array,
    *,
    band: tuple[float, float] = (300, 3400),
    order: int = 4,
    headroom: float = 2,
) -> Float32Array:
    """Band-pass filter `audio`, downsample it, and quantize it to 8-bit mu-law.

    Args:
        audio: samples at 16 kHz.
        band: the passband's edges in Hz.
        order: the Butterworth filter's order.
        headroom: the ratio of the quantizer's full scale to the signal's peak.

    Returns:
        The decoded samples at 8 kHz.
    """
    sections = signal.butter(order, band, "bandpass", fs=SAMPLE_RATE, output="sos")
    narrowband = signal.resample_poly(signal.sosfilt(sections, audio), 1, 2)
    full_scale = headroom * np.abs(narrowband).max() + 1e-12
    compressed = np.log1p(MU * np.abs(narrowband) / full_scale) / np.log1p(MU)
    quantized = np.round(compressed * MAX_MULAW_CODE) / MAX_MULAW_CODE
    expanded = np.expm1(quantized * np.log1p(MU)) / MU
    return np.asarray(np.sign(narrowband) * expanded * full_scale, np.float32)
