"""The health policy of `streamseg status`: which stream states count as a problem."""

from streamseg.client.subscriber import Subscriber
from streamseg.events import SIGNAL_WARNINGS, Idle, Status

#: More queued audio than this means that a worker is slower than real time.
MAX_LAG_SECONDS = 1.0


def collect_statuses(subscriber: Subscriber) -> list[Status] | Idle:
    """Wait until every stream of a daemon has reported its status.

    Args:
        subscriber: created with `status=True`.

    Returns:
        The statuses sorted by stream name, or the `Idle` event of a daemon with no streams.

    Raises:
        DaemonLostError: the subscriber's timeout expired.
    """
    for event in subscriber:
        if isinstance(event, Idle):
            return event
        if isinstance(event, Status) and len(subscriber.statuses) >= event.streams:
            break
    return sorted(subscriber.statuses.values(), key=lambda status: status.stream)


def diagnose_stream(status: Status) -> str:
    """Return a description of the stream's problem, or an empty string if it is healthy."""
    if status.state == "ended":
        return ""
    if status.state != "running":
        return status.detail or status.state
    # An engine that processes whole windows lags by up to its latency.
    max_lag_seconds = max([MAX_LAG_SECONDS, *status.latency.values()])
    if status.lag > max_lag_seconds:
        return f"the worker's lag of {status.lag:.1f} s exceeds {max_lag_seconds:g} s"
    # A muted or clipping caller is not a problem of the daemon.
    if status.call:
        return ""
    return SIGNAL_WARNINGS.get(status.signal, "")
