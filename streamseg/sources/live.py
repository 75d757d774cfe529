"""The base of the microphone and URL readers, which reopen their source whenever it fails."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

from streamseg.errors import AudioError
from streamseg.sources.block import AudioBlock
from streamseg.sources.clock import SampleClock

#: The delay before reopening doubles from the minimum to the maximum.
MIN_RETRY_DELAY_SECONDS = 0.25
MAX_RETRY_DELAY_SECONDS = 2.0


class LiveReader(ABC):
    """A `Reader` of a source that cannot be paused, with one sample clock across its outages.

    Args:
        retryable_error: the error after which the source is reopened.
        recoverable_seconds: how much audio from the end of an outage the reopened source may
            still deliver. That much is not counted as lost while the outage lasts.
    """

    supports_backpressure = False
    stall_timeout_seconds: float | None = None

    def __init__(self, retryable_error: type[AudioError], recoverable_seconds: float = 0.0) -> None:
        self._retryable_error = retryable_error
        self._recoverable_seconds = recoverable_seconds
        self._stop_event = threading.Event()
        self._clock: SampleClock | None = None
        self._first_failure_at: float | None = None
        #: The message of the latest failure, until a block of audio has reported it.
        self._failure_reason = ""

    def read_blocks(self, start_event: threading.Event) -> Iterator[AudioBlock]:
        """Yield blocks once `start_event` is set, and an empty block after each failure.

        Raises:
            AudioError: reopening the source cannot help.
        """
        start_event.wait()
        retry_delay = 0.0
        while not self._stop_event.wait(retry_delay):
            try:
                for block in self._read_source():
                    retry_delay = 0.0
                    yield block
            except self._retryable_error as error:
                self._failure_reason = str(error)
                retry_delay = max(2 * retry_delay, MIN_RETRY_DELAY_SECONDS)
                retry_delay = min(retry_delay, MAX_RETRY_DELAY_SECONDS)
                if not self._stop_event.is_set():
                    yield self._create_outage_block()
            else:
                return

    def stop(self) -> None:
        """Make `read_blocks` end. Safe to call from any thread."""
        self._stop_event.set()

    @abstractmethod
    def _read_source(self) -> Iterator[AudioBlock]:
        """Open the source once, and yield its blocks until it ends or fails."""

    def _select_clock(self, sample_rate: int) -> SampleClock:
        """Return the clock for a newly opened source. A new sample rate restarts at sample 0."""
        if self._clock is None:
            self._clock = SampleClock(sample_rate, origin=self._first_failure_at)
        elif self._clock.sample_rate != sample_rate:
            self._clock = SampleClock(sample_rate)
        return self._clock

    def _pop_failure_reason(self) -> str:
        """Return and clear the message of the latest failure; empty if there is none."""
        reason = self._failure_reason
        self._failure_reason = ""
        return reason

    def _create_outage_block(self) -> AudioBlock:
        """Advance the clock through the outage, and return an empty block at its position."""
        now = time.monotonic()
        clock = self._clock
        if clock is None:
            self._first_failure_at = self._first_failure_at or now
            return AudioBlock.create_empty(
                start_sample=0, sample_rate=0, gap_reason=self._failure_reason
            )
        clock.skip_to(now - self._recoverable_seconds)
        return AudioBlock.create_empty(clock.position, clock.sample_rate, self._failure_reason)
