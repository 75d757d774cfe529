"""The unit of audio that a reader yields."""

import time
from typing import NamedTuple, Self

import numpy as np

from streamseg.arrays import Float32Array

#: The duration that even an empty block counts for, so that a queue's block count is bounded too.
MIN_BLOCK_SECONDS = 0.001
#: Readers end their blocks this far past the engine's step boundaries, because its resampler reads
#: ahead. Otherwise every step would wait for one more block.
RESAMPLER_LOOKAHEAD_SECONDS = 0.0025


class AudioBlock(NamedTuple):
    """Consecutive mono samples and their position in the source.

    Attributes:
        start_sample: the index of the first sample. A jump from the previous block is lost audio.
        samples: shaped (frames,).
        sample_rate: in Hz; 0 if the source has never been opened.
        wall_time: the Unix time at which the last sample was read.
        gap_reason: why audio is missing before this block. In an empty block, the outage continues.
    """

    start_sample: int
    samples: Float32Array
    sample_rate: int
    wall_time: float
    gap_reason: str = ""

    @classmethod
    def create_empty(cls, start_sample: int, sample_rate: int, gap_reason: str = "") -> Self:
        """Create a block with no samples, which reports the source's position at this moment."""
        return cls(start_sample, np.zeros(0, np.float32), sample_rate, time.time(), gap_reason)

    @property
    def end_sample(self) -> int:
        """The index after the last sample."""
        return self.start_sample + len(self.samples)

    @property
    def duration_seconds(self) -> float:
        """The block's duration, but at least `MIN_BLOCK_SECONDS`."""
        return max(len(self.samples) / (self.sample_rate or 1), MIN_BLOCK_SECONDS)
