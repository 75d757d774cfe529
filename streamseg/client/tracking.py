"""What a subscriber infers from its messages: which were lost, and whether more will follow.

A subscriber may run for months, so every table here has a maximum size.
"""

from collections.abc import Collection

from streamseg.events import Alive, Idle, Lost, Message, Status
from streamseg.protocol.events import STATUS_KIND, build_topic, get_topic_kind

#: Beyond this many runs, the one with the oldest latest message is evicted.
MAX_TRACKED_RUNS = 10_000
#: Beyond this many daemons, the first to have appeared is evicted.
MAX_TRACKED_DAEMONS = 1000
#: Without this limit, calls whose `end` was lost would accumulate indefinitely.
MAX_OPEN_STREAMS = 10_000

#: A stream's name and its run.
type RunKey = tuple[str, str]


def evict_oldest_entry[Key, Value](table: dict[Key, Value], max_entries: int) -> None:
    """Delete the first entry of `table`, in insertion order, if it has more than `max_entries`."""
    if len(table) > max_entries:
        del table[next(iter(table))]


class LossTracker:
    """Detects lost messages, from jumps in `seq` and from the `sent` counts of a status.

    Args:
        kinds: the subscribed topic kinds, other than the status.
    """

    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds = kinds
        #: For each run, the next `seq` that is expected for each topic kind.
        self._expected_seqs_by_run: dict[RunKey, dict[str, int]] = {}

    def record_message(self, message: Message) -> list[Lost]:
        """Record `message`, and return a `Lost` for each topic on which it reveals a loss."""
        run_key = (message.stream, message.run)
        expected_seqs = self._expected_seqs_by_run.pop(run_key, {})
        # Reinsertion makes it the newest entry.
        self._expected_seqs_by_run[run_key] = expected_seqs
        evict_oldest_entry(self._expected_seqs_by_run, MAX_TRACKED_RUNS)

        message_kind = get_topic_kind(message)
        if message_kind == STATUS_KIND:
            # The statuses before a late subscriber's first one are obsolete, and not a loss.
            expected_seqs.setdefault(STATUS_KIND, message.seq)
        sent_counts = {message_kind: message.seq}
        if isinstance(message, Status):
            sent_counts |= {kind: message.sent.get(kind, 0) for kind in self._kinds}

        losses = []
        for kind, sent_count in sent_counts.items():
            lost_count = sent_count - expected_seqs.get(kind, 0)
            if lost_count > 0:
                topic = build_topic(kind, message.stream).decode()
                losses.append(
                    Lost(stream=message.stream, run=message.run, topic=topic, count=lost_count)
                )
                expected_seqs[kind] = sent_count
        expected_seqs[message_kind] = message.seq + 1

        if isinstance(message, Status) and message.ends_call:
            del self._expected_seqs_by_run[run_key]
        return losses


class CompletionTracker:
    """Determines from one endpoint's statuses whether it will publish anything more.

    An endpoint serves one daemon after another or, behind a proxy, several at once.

    Args:
        streams: the subscribed streams, or None for all.
    """

    def __init__(self, streams: Collection[str] | None) -> None:
        #: The streams that have not yet sent `end`.
        self.open_streams: set[str] = set()
        self._requested_streams = streams
        #: For each daemon ID, the streams that have ended or failed.
        self._finished_streams: dict[str, set[str]] = {}
        self._unfinished_daemons: set[str] = set()

    @property
    def has_started(self) -> bool:
        """Whether any daemon has sent a status."""
        return bool(self._finished_streams)

    @property
    def is_finished(self) -> bool:
        """Whether all sources, or all the subscribed streams, have ended or failed."""
        return self.has_started and not self._unfinished_daemons

    def update_status(self, status: Status | Idle | Alive) -> None:
        """Record the status of a stream, or the heartbeat of a daemon."""
        daemon_id = status.daemon if isinstance(status, Status) else status.run
        if daemon_id not in self._finished_streams:
            self._add_daemon(daemon_id)
        self._unfinished_daemons.add(daemon_id)
        if isinstance(status, Status):
            self._update_stream(status)
            if self._is_daemon_finished(status):
                self._unfinished_daemons.discard(daemon_id)

    def _add_daemon(self, daemon_id: str) -> None:
        """Add a daemon that replaces the earlier ones, until they send another status."""
        self._unfinished_daemons.clear()
        self.open_streams.clear()
        self._finished_streams[daemon_id] = set()
        evict_oldest_entry(self._finished_streams, MAX_TRACKED_DAEMONS)

    def _update_stream(self, status: Status) -> None:
        finished_streams = self._finished_streams[status.daemon]
        finished_streams.discard(status.stream)
        self.open_streams.discard(status.stream)
        if status.state in ("ended", "failed"):
            # Calls are unbounded in number, so they count only when subscribed to by name.
            if self._requested_streams or not status.call:
                finished_streams.add(status.stream)
        elif status.state != "stopped" and len(self.open_streams) < MAX_OPEN_STREAMS:
            self.open_streams.add(status.stream)

    def _is_daemon_finished(self, status: Status) -> bool:
        finished_streams = self._finished_streams[status.daemon]
        if self._requested_streams and finished_streams.issuperset(self._requested_streams):
            return True
        return not status.accepts and 0 < status.streams <= len(finished_streams)
