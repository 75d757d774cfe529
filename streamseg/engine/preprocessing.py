"""Converts mono samples at the source's rate to whole steps at 16 kHz, with no DC offset."""

import math

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE, STEP_SAMPLES
from streamseg.engine.jit import kernel
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.resampling import Resampler

DC_CUTOFF_HZ = 10
#: The padding after a stream's end decays this many times faster than the DC filter adapts.
FADE_RATE_FACTOR = 4
#: Larger samples are invalid, even in float audio that was saved on the scale of 16-bit integers.
MAX_SAMPLE_MAGNITUDE = 65_536.0
#: Smaller samples are flushed to zero, because subnormal arithmetic is many times slower.
MIN_SAMPLE_MAGNITUDE = 1e-12


class _DcFilterState(Record):
    coefficient: float
    #: NaN until the first valid sample, which initialises it.
    offset: float
    last_output: float


class Preprocessor:
    """Removes one stream's DC offset and invalid samples, resamples it, and aligns it to steps.

    Args:
        sample_rate: of the source, in Hz.

    Attributes:
        delay_samples: the source samples that must follow a step before it is returned.
    """

    def __init__(self, sample_rate: int) -> None:
        self._resampler = None if sample_rate == SAMPLE_RATE else Resampler(sample_rate)
        self.delay_samples = self._resampler.delay_samples if self._resampler else 0
        coefficient = 2 * math.pi * DC_CUTOFF_HZ / sample_rate
        dc_filter = create_record(_DcFilterState, coefficient=coefficient, offset=math.nan)
        self._dc_filter = get_reference(dc_filter)
        self._partial_step = np.zeros(0, np.float32)

    def feed(self, samples: Float32Array) -> Float32Array:
        """Take source samples, (samples,), and return the steps completed, (steps * 320,)."""
        if not samples.flags.carray:
            # A read-only or strided array would be compiled separately.
            samples = samples.copy()
        audio = _remove_dc_offset(samples, self._dc_filter)
        if self._resampler:
            audio = self._resampler.feed(audio)
        if len(self._partial_step):
            audio = np.concatenate((self._partial_step, audio))
        aligned_length = len(audio) - len(audio) % STEP_SAMPLES
        self._partial_step = audio[aligned_length:]
        return audio[:aligned_length]

    def create_padding(self, sample_count: int) -> Float32Array:
        """Return source samples that decay from the last one to the DC offset, with no click."""
        dc_filter = self._dc_filter[0]
        fade = np.exp(-FADE_RATE_FACTOR * dc_filter.coefficient * np.arange(sample_count))
        padding = np.nan_to_num(dc_filter.offset) + dc_filter.last_output * fade
        return np.asarray(padding, np.float32)


@kernel
def _remove_dc_offset(
    samples: Float32Array, state_reference: Reference[_DcFilterState]
) -> Float32Array:
    """Apply a one-pole high-pass filter. NaN and out-of-range samples become 0."""
    state = state_reference[0]
    output = np.empty(len(samples), np.float32)
    offset = state.offset
    coefficient = state.coefficient
    for index in range(len(samples)):
        sample = samples[index]
        output[index] = 0
        if abs(sample) <= MAX_SAMPLE_MAGNITUDE:
            if math.isnan(offset):
                offset = sample
            deviation = sample - offset
            if abs(deviation) > MIN_SAMPLE_MAGNITUDE:
                output[index] = deviation
                offset += coefficient * deviation
    state.offset = offset
    if len(output):
        state.last_output = output[-1]
    return output
