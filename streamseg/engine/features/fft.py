"""Power spectra inside a kernel, where NumPy's FFT cannot be called."""

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.jit import subroutine

FFT_SIZE = 512
BIN_COUNT = FFT_SIZE // 2 + 1

_HALF_SIZE = FFT_SIZE // 2
_STAGE_COUNT = FFT_SIZE.bit_length() - 1
_TWIDDLE_ANGLES = np.array(
    [np.arange(_HALF_SIZE) >> stage << stage for stage in range(_STAGE_COUNT)]
) * (-2 * np.pi / FFT_SIZE)
_COSINES = np.cos(_TWIDDLE_ANGLES).astype(np.float32)
_SINES = np.sin(_TWIDDLE_ANGLES).astype(np.float32)
#: The index at which the last stage leaves each bin.
_BIT_REVERSED_INDICES = np.array(
    [int(f"{index % FFT_SIZE:0{_STAGE_COUNT}b}"[::-1], 2) for index in range(FFT_SIZE + 1)],
    np.uint16,
)


@subroutine
def compute_power_spectra(
    signals: Float32Array, scratch: Float32Array, power_spectra: Float32Array
) -> None:
    """Transform two real signals at once, as the real and imaginary parts of one.

    Args:
        signals: (2 * FFT_SIZE,), one signal after the other. It is overwritten.
        scratch: (2 * FFT_SIZE,), working memory.
        power_spectra: (2, BIN_COUNT), which receives the result.
    """
    for stage in range(_STAGE_COUNT):
        _apply_butterflies(signals, scratch, _COSINES[stage], _SINES[stage])
        signals, scratch = scratch, signals
    for bin_index in range(BIN_COUNT):
        index = _BIT_REVERSED_INDICES[bin_index]
        mirror_index = _BIT_REVERSED_INDICES[FFT_SIZE - bin_index]
        real_sum = signals[index] + signals[mirror_index]
        real_difference = signals[index] - signals[mirror_index]
        imaginary_sum = signals[FFT_SIZE + index] + signals[FFT_SIZE + mirror_index]
        imaginary_difference = signals[FFT_SIZE + index] - signals[FFT_SIZE + mirror_index]
        first_power = real_sum * real_sum + imaginary_difference * imaginary_difference
        second_power = real_difference * real_difference + imaginary_sum * imaginary_sum
        power_spectra[0, bin_index] = first_power * np.float32(0.25)
        power_spectra[1, bin_index] = second_power * np.float32(0.25)


@subroutine
def _apply_butterflies(
    source: Float32Array, target: Float32Array, cosines: Float32Array, sines: Float32Array
) -> None:
    """Run one stage of Pease's FFT, in which every stage is this one vectorisable loop."""
    for index in range(_HALF_SIZE):
        low_real = source[index]
        low_imaginary = source[FFT_SIZE + index]
        high_real = source[_HALF_SIZE + index]
        high_imaginary = source[FFT_SIZE + _HALF_SIZE + index]
        cosine = cosines[index]
        sine = sines[index]
        real_difference = low_real - high_real
        imaginary_difference = low_imaginary - high_imaginary
        target[2 * index] = low_real + high_real
        target[2 * index + 1] = real_difference * cosine - imaginary_difference * sine
        target[FFT_SIZE + 2 * index] = low_imaginary + high_imaginary
        target[FFT_SIZE + 2 * index + 1] = real_difference * sine + imaginary_difference * cosine
