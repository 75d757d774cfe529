"""A streaming polyphase resampler to 16 kHz.

It reads about a millisecond ahead and buffers nothing more, so the engine can state a latency
bound. Positions are exact integer ratios, so they never drift.
"""

import math
from functools import lru_cache

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.engine.jit import kernel

#: Half the filter's length, in samples of the lower of the two rates.
FILTER_HALF_WIDTH = 16
KAISER_BETA = 7.0
#: A rate such as 44,101 Hz, which would need more phases, rounds down to one of this many.
MAX_PHASE_COUNT = 1024


class Resampler:
    """Resamples one mono stream from `sample_rate` Hz.

    Attributes:
        delay_samples: the source samples that must follow an instant before its output is returned.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._filters = _design_filters(sample_rate)
        self._tap_count = self._filters.shape[1]
        self._input = ContextBuffer(self._tap_count)
        self._output_count = 0
        self.delay_samples = self._tap_count // 2

    def feed(self, samples: Float32Array) -> Float32Array:
        """Take source samples, (samples,), and return the 16 kHz samples that they complete."""
        first_input_index = self._input.item_count - self._tap_count
        source = self._input.append(samples)
        usable_input_count = self._input.item_count - self.delay_samples
        total_output_count = max(0, -(-usable_input_count * SAMPLE_RATE // self._sample_rate))
        # The offset in `source` of the next output's first tap, in 1 / SAMPLE_RATE of a sample.
        tap_offset = (
            self._output_count * self._sample_rate
            - (first_input_index + self.delay_samples - 1) * SAMPLE_RATE
        )
        new_output_count = total_output_count - self._output_count
        self._output_count = total_output_count
        return _apply_filters(
            source, self._filters, tap_offset, self._sample_rate, new_output_count
        )


@lru_cache(maxsize=16)
def _design_filters(sample_rate: int) -> Float32Array:
    """Return Kaiser-windowed sinc filters, (phases, taps), that cut off at half the lower rate."""
    phase_count = min(SAMPLE_RATE // math.gcd(SAMPLE_RATE, sample_rate), MAX_PHASE_COUNT)
    cutoff = min(1.0, SAMPLE_RATE / sample_rate)
    half_width = math.ceil(FILTER_HALF_WIDTH / cutoff)
    phases = np.arange(phase_count)[:, None] / phase_count
    distances = np.arange(1 - half_width, half_width + 1) - phases
    window = np.i0(KAISER_BETA * np.sqrt(1 - (distances / half_width) ** 2))
    filters = np.sinc(cutoff * distances) * window
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


@kernel
def _apply_filters(
    source: Float32Array, filters: Float32Array, tap_offset: int, stride: int, output_count: int
) -> Float32Array:
    phase_count, tap_count = filters.shape
    output = np.empty(output_count, np.float32)
    for index in range(output_count):
        first_sample, fraction = divmod(tap_offset + index * stride, SAMPLE_RATE)
        window = source[first_sample:]
        weights = filters[fraction * phase_count // SAMPLE_RATE]
        total = np.float32(0)
        for tap in range(tap_count):
            total += window[tap] * weights[tap]
        output[index] = total
    return output
