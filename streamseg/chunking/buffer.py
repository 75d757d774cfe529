"""A buffer of a stream's recent audio, addressed by sample index."""

from collections import deque

import numpy as np

from streamseg.arrays import Float32Array


class AudioBuffer:
    """Stores the contiguous mono samples in [start, end), as the blocks that were appended.

    Args:
        start: the index of the first sample to be appended.
    """

    def __init__(self, start: int = 0) -> None:
        self.start = start
        self.end = start
        self._blocks: deque[Float32Array] = deque()

    def append(self, block: Float32Array) -> None:
        """Append `block`, shaped (samples,), without copying it."""
        self._blocks.append(block)
        self.end += len(block)

    def discard_before(self, sample: int) -> None:
        """Discard the blocks that lie entirely before the index `sample`."""
        while self._blocks and self.start + len(self._blocks[0]) <= sample:
            self.start += len(self._blocks.popleft())

    def read_range(self, start: int, end: int) -> Float32Array:
        """Return a copy of the stored part of [start, end), shaped (samples,)."""
        slices = [np.zeros(0, np.float32)]
        block_start = self.start
        for block in self._blocks:
            slices.append(block[max(start - block_start, 0) : max(end - block_start, 0)])
            block_start += len(block)
        return np.concatenate(slices)
