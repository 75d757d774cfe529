"""Sample indices of a live source, with lost audio measured against the monotonic clock.

A source does not report how much audio was lost in an outage. `SampleClock` therefore estimates the
origin, the time at which sample 0 was captured, and converts elapsed time to a sample index.

Each block implies an origin: its arrival time minus the duration of all audio up to its end.
Delivery can only delay a block, so the earliest implied origin is the best estimate. The estimate
may also move later, by `MAX_DRIFT_RATIO`, to follow a source whose clock runs slow.
"""

import math

#: The maximum relative rate difference between the source's clock and the monotonic clock.
MAX_DRIFT_RATIO = 0.002
#: Audio that lags by at least `MIN_LOSS_SECONDS` for `CATCH_UP_TIMEOUT_SECONDS` is lost, not late.
MIN_LOSS_SECONDS = 0.1
CATCH_UP_TIMEOUT_SECONDS = 1.0


class SampleClock:
    """Assigns sample indices to the blocks of a live source. Times are `time.monotonic()` values.

    Args:
        sample_rate: in Hz.
        origin: the time of sample 0; by default the first block determines it.

    Attributes:
        position: the index of the next sample.
    """

    def __init__(self, sample_rate: int, *, origin: float | None = None) -> None:
        self.sample_rate = sample_rate
        self.position = 0
        self._origin = math.inf if origin is None else origin
        self._lagging_since: float | None = None
        self._min_lag_seconds = math.inf

    def skip_to(self, timestamp: float) -> None:
        """Count all audio up to `timestamp` that has not arrived as lost."""
        if timestamp > self._origin:
            elapsed_sample_count = round((timestamp - self._origin) * self.sample_rate)
            self.position = max(self.position, elapsed_sample_count)
        self._reset_lag()

    def synchronize_to(self, timestamp: float) -> None:
        """Move the origin so that the sample at `position` was captured at `timestamp`."""
        self._origin = self._compute_origin(timestamp)

    def assign_start_sample(self, sample_count: int, read_at: float, missing_count: int = 0) -> int:
        """Advance over a block from a source that reports its own losses, as timestamps do.

        Args:
            sample_count: the block's length.
            read_at: the time at which its last sample was read.
            missing_count: the number of samples lost just before the block.

        Returns:
            The index of the block's first sample.
        """
        start_sample = self.position + missing_count
        self.position = start_sample + sample_count
        max_drift_seconds = MAX_DRIFT_RATIO * sample_count / self.sample_rate
        self._origin = min(self._origin + max_drift_seconds, self._compute_origin(read_at))
        return start_sample

    def infer_start_sample(self, sample_count: int, read_at: float, *, after_loss: bool) -> int:
        """Advance over a block from a source whose losses show only as lag.

        PortAudio reports at most that audio was lost, never how much, and a block that lags may
        merely be late. Lag therefore counts as loss only once it has persisted.

        Args:
            sample_count: the block's length.
            read_at: the time at which its last sample was read.
            after_loss: whether audio is known to be lost just before the block.

        Returns:
            The index of the block's first sample.
        """
        start_time = read_at - sample_count / self.sample_rate
        if after_loss:
            self.skip_to(start_time)
        lag_seconds = self._compute_origin(start_time) - self._origin
        if lag_seconds < MIN_LOSS_SECONDS:
            self._reset_lag()
            return self.assign_start_sample(sample_count, read_at)

        self._lagging_since = self._lagging_since or read_at
        self._min_lag_seconds = min(self._min_lag_seconds, lag_seconds)
        if read_at - self._lagging_since > CATCH_UP_TIMEOUT_SECONDS:
            # Only the lag that every block shared is loss. The remainder is delivery delay.
            self.skip_to(start_time - lag_seconds + self._min_lag_seconds)
        start_sample = self.position
        self.position += sample_count
        return start_sample

    def _compute_origin(self, timestamp: float) -> float:
        """Return the time of sample 0, if the sample at `position` was captured at `timestamp`."""
        return timestamp - self.position / self.sample_rate

    def _reset_lag(self) -> None:
        self._lagging_since = None
        self._min_lag_seconds = math.inf
