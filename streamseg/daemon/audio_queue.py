"""The bounded queue between a source's reader thread and its worker thread."""

import threading
from collections import deque

from streamseg.sources.block import AudioBlock


class BoundedAudioQueue:
    """A FIFO of audio blocks for one producer and one consumer, bounded by total duration.

    An empty queue accepts any block, even one that is longer than `capacity_seconds`.

    Attributes:
        queued_seconds: the total duration of the queued blocks.
    """

    def __init__(self, capacity_seconds: float) -> None:
        self.queued_seconds = 0.0
        self._capacity_seconds = capacity_seconds
        self._blocks = deque[AudioBlock]()
        self._condition = threading.Condition(threading.Lock())
        self._is_closed = False

    @property
    def is_empty(self) -> bool:
        """Whether no block is queued."""
        return not self._blocks

    def put(self, block: AudioBlock, *, wait_for_space: bool) -> bool:
        """Append `block`. If the queue is full, wait for space or else drop the oldest blocks.

        Returns:
            False if the queue is closed, in which case `block` is discarded.
        """
        duration_seconds = block.duration_seconds
        with self._condition:
            while (
                self._blocks
                and self.queued_seconds + duration_seconds > self._capacity_seconds
                and not self._is_closed
            ):
                if wait_for_space:
                    self._condition.wait()
                else:
                    self.queued_seconds -= self._blocks.popleft().duration_seconds
            if self._is_closed:
                return False
            self._blocks.append(block)
            self.queued_seconds += duration_seconds
            self._condition.notify()
            return True

    def wait_for_blocks(self, timeout_seconds: float | None) -> bool:
        """Wait until a block is queued or the queue is closed; return False on timeout."""
        with self._condition:
            return self._condition.wait_for(
                lambda: self._is_closed or not self.is_empty, timeout_seconds
            )

    def take_blocks(self) -> list[AudioBlock]:
        """Remove and return all queued blocks, oldest first, without waiting."""
        with self._condition:
            blocks = list(self._blocks)
            self._blocks.clear()
            self.queued_seconds = 0.0
            self._condition.notify()
            return blocks

    def close(self) -> None:
        """Reject further blocks and wake both threads. Queued blocks can still be taken."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
