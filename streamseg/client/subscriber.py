"""The subscriber, for synchronous and asyncio programs.

Both kinds of iteration run one loop. `_receive_events` reads the endpoints in rotation, without
blocking, until an event is ready or the daemons have finished. If every queue is empty, it returns
a poll timeout instead. Only that poll differs between `__next__` and `__anext__`.
"""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self, cast

import zmq

from streamseg.client.connection import (
    RECONNECT_INTERVAL_SECONDS,
    SubscriberConnection,
    read_curve_keys,
)
from streamseg.client.tracking import (
    MAX_TRACKED_RUNS,
    CompletionTracker,
    LossTracker,
    evict_oldest_entry,
)
from streamseg.errors import DaemonLostError, EndpointError
from streamseg.events import DEFAULT_TIERS, Alive, Event, Idle, Message, Status, validate_tier
from streamseg.protocol.endpoints import find_endpoint
from streamseg.protocol.events import (
    AUDIO_KIND,
    PROBE_TOPIC,
    STATUS_KIND,
    build_topic,
    decode_message,
)

if TYPE_CHECKING:
    from streamseg.client.chunks import ChunkStream

#: The messages queued for a slow reader, for each endpoint, in addition to the daemon's queue.
RECEIVE_QUEUE_MESSAGES = 10_000
#: Audio messages are large, so a subscriber to them has a queue that is shorter by this factor.
AUDIO_QUEUE_DIVISOR = 10


class Subscriber:
    """Yields a daemon's boundaries, with a `Gap` or a `Lost` wherever something is missing.

    Use it with `with` and `for`, or with `async with` and `async for`. It reconnects when the
    daemon restarts. Iteration ends when the daemon's sources have ended, or when the daemon was
    stopped and does not return within `timeout`. The end of a call ends it only if `streams`
    names that call.

    Args:
        endpoint: one endpoint or several. The default is this user's daemon, or else the system's.
        tiers: the tiers to receive. The default is speech, word and phone.
        streams: the names of the streams to receive. The default is all.
        audio: whether to yield `Audio` too, from a daemon that publishes it.
        status: whether to yield `Start`, `Heartbeat`, `End` and `Idle` too.
        timeout: the seconds to wait for any message, heartbeats included. None waits forever.
        server_key: for CURVE, the path of the daemon's `.key` file.
        secret_key: for CURVE, the path of this client's `.key_secret` file.

    Raises:
        SettingsError: a tier is unknown, or only one of the keys is given.
        EndpointError: an endpoint or a key file is unusable. During iteration: a message is
            invalid, or none of the streams computes a tier that `tiers` names.
        DaemonLostError: during iteration, `timeout` expired. Iteration may continue afterwards.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str] | None = None,
        tiers: Iterable[str] | None = None,
        *,
        streams: Iterable[str] | None = None,
        audio: bool = False,
        status: bool = False,
        timeout: float | None = 10.0,
        server_key: str | os.PathLike[str] | None = None,
        secret_key: str | os.PathLike[str] | None = None,
    ) -> None:
        self.endpoints = _list_unique_names(endpoint or find_endpoint())
        tier_names = _list_unique_names(DEFAULT_TIERS if tiers is None else tiers)
        for name in tier_names:
            validate_tier(name)
        #: The subscribed topic kinds: the tiers, and "audio" if it is requested.
        self.kinds = [*tier_names, AUDIO_KIND] if audio else tier_names
        #: The tiers whose absence from the daemon is an error.
        self.required_tiers = set() if tiers is None else set(tier_names)
        #: The latest status of each stream. A call's entry is removed at its end.
        self.statuses: dict[str, Status] = {}
        self.yields_status = status
        self._streams = None if streams is None else _list_unique_names(streams)
        self._timeout_seconds = math.inf if timeout is None else timeout
        self._losses = LossTracker(self.kinds)
        self._ready_events = deque[Event]()
        self._connections = deque[SubscriberConnection]()

        keys = read_curve_keys(server_key, secret_key)
        queue_messages = RECEIVE_QUEUE_MESSAGES
        if audio:
            queue_messages //= AUDIO_QUEUE_DIVISOR
        try:
            for address in self.endpoints:
                connection = SubscriberConnection(address, CompletionTracker(self._streams))
                self._connections.append(connection)
                connection.open(self._build_topics(), keys, queue_messages)
        except BaseException:
            self.close()
            raise

    def utterances(self) -> ChunkStream:
        """Iterate over each utterance's audio, as one `Chunk` once it has ended. See `chunks`."""
        return self.chunks(math.inf)

    def chunks(self, max_length: float) -> ChunkStream:
        """Iterate over speech in chunks of at most `max_length` seconds, split between words.

        Raises:
            SettingsError: `max_length` is under 0.5, or this subscriber lacks `audio=True`, the
                speech tier or the word tier.
        """
        from streamseg.client.chunks import ChunkStream  # Imports NumPy.

        return ChunkStream(self, max_length)

    def close(self) -> None:
        """Close the sockets. Calling it again has no effect."""
        for connection in self._connections:
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while (poll_seconds := self._receive_events()) is not None:
            started_at = time.monotonic()
            self._register_sockets(zmq.Poller()).poll(math.ceil(1000 * poll_seconds))
            self._add_idle_time(started_at, poll_seconds)
        if not self._ready_events:
            raise StopIteration
        return self._ready_events.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        import asyncio

        import zmq.asyncio

        # Let other tasks run even during a backlog, when there is no poll to await.
        await asyncio.sleep(0)
        while (poll_seconds := self._receive_events()) is not None:
            started_at = time.monotonic()
            await self._register_sockets(zmq.asyncio.Poller()).poll(math.ceil(1000 * poll_seconds))
            self._add_idle_time(started_at, poll_seconds)
        if not self._ready_events:
            raise StopAsyncIteration
        return self._ready_events.popleft()

    def _build_topics(self) -> list[bytes]:
        if not self.kinds and not self._streams:
            return [PROBE_TOPIC]
        streams: Sequence[str | None] = self._streams or (None,)
        kinds = (*self.kinds, STATUS_KIND)
        stream_topics = [build_topic(kind, stream) for kind in kinds for stream in streams]
        idle_topic = build_topic(STATUS_KIND, "")
        return [*stream_topics, idle_topic]

    def _register_sockets[Poller: zmq.Poller](self, poller: Poller) -> Poller:
        for connection in self._connections:
            poller.register(connection.socket, zmq.POLLIN)
        return poller

    def _receive_events(self) -> float | None:
        """Process queued messages, without blocking, until an event is ready.

        Returns:
            The seconds for which to poll before the next call, or None if an event is ready or
            no more will arrive.
        """
        empty_queue_count = 0
        while not self._ready_events and not self._is_finished():
            if empty_queue_count == len(self._connections):
                return self._get_poll_timeout()
            self._connections.rotate()
            connection = self._connections[0]
            body = connection.receive_body()
            if body is None:
                empty_queue_count += 1
                continue
            empty_queue_count = 0
            if message := decode_message(body):
                self._handle_message(message, connection.completion)
        return None

    def _is_finished(self) -> bool:
        return all(connection.completion.is_finished for connection in self._connections)

    def _handle_message(self, message: Message, completion: CompletionTracker) -> None:
        self._ready_events += self._losses.record_message(message)
        if isinstance(message, Status | Idle | Alive):
            completion.update_status(message)
            if isinstance(message, Status):
                self._store_status(message)
                self._check_required_tiers(message)
            if not self.yields_status or isinstance(message, Alive):
                return
        self._ready_events.append(cast("Event", message))

    def _store_status(self, status: Status) -> None:
        self.statuses.pop(status.stream, None)  # Reinsertion makes it the newest entry.
        if not status.ends_call:
            self.statuses[status.stream] = status
        evict_oldest_entry(self.statuses, MAX_TRACKED_RUNS)

    def _check_required_tiers(self, latest_status: Status) -> None:
        """Raise `EndpointError` once it is certain that no stream computes a required tier."""
        for tier in sorted(self.required_tiers.difference(latest_status.watermarks)):
            is_computed = any(tier in status.watermarks for status in self.statuses.values())
            if not is_computed and self._has_status_of_every_stream():
                raise EndpointError(
                    f"the daemon computes no {tier} tier; start it with --tier {tier}"
                )

    def _has_status_of_every_stream(self) -> bool:
        if self._streams:
            return all(stream in self.statuses for stream in self._streams)
        if not all(connection.completion.has_started for connection in self._connections):
            return False
        statuses = self.statuses.values()
        stream_counts = Counter(status.daemon for status in statuses)
        return all(stream_counts[status.daemon] >= status.streams for status in statuses)

    def _add_idle_time(self, started_at: float, poll_seconds: float) -> None:
        """Count only time spent polling, so that a slow or suspended reader does not time out."""
        waited_seconds = min(time.monotonic() - started_at, poll_seconds)
        for connection in self._connections:
            connection.idle_seconds += waited_seconds

    def _get_poll_timeout(self) -> float | None:
        """Return the seconds for which to poll, or None if all daemons stopped and timed out.

        Raises:
            DaemonLostError: an endpoint timed out with open streams, or all timed out and one
                never sent a status.
        """
        idle_seconds = min(connection.idle_seconds for connection in self._connections)
        remaining_seconds = self._timeout_seconds - idle_seconds
        if remaining_seconds > 0:
            self._check_partial_timeout()
            return min(remaining_seconds, RECONNECT_INTERVAL_SECONDS)
        # Restart the timeout, because iteration may continue after the error.
        for connection in self._connections:
            connection.idle_seconds = 0.0
        for connection in self._connections:
            if connection.completion.open_streams or not connection.completion.has_started:
                raise self._build_timeout_error(connection)
        return None

    def _check_partial_timeout(self) -> None:
        """Raise `DaemonLostError`, once, for an endpoint that timed out while others are active."""
        for connection in self._connections:
            open_streams = connection.completion.open_streams
            if open_streams and connection.idle_seconds >= self._timeout_seconds:
                error = self._build_timeout_error(connection)
                open_streams.clear()
                raise error

    def _build_timeout_error(self, connection: SubscriberConnection) -> DaemonLostError:
        origin = connection.endpoint
        if open_streams := connection.completion.open_streams:
            origin = f"{min(open_streams)!r} on {origin}"
        likely_cause = "its streams' names" if self._streams else "the endpoint and keys"
        remedy = connection.refusal or f"start `streamseg serve`, or check {likely_cause}"
        return DaemonLostError(
            f"no message from {origin} within the timeout of {self._timeout_seconds:g} s; {remedy}"
        )


def _list_unique_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
