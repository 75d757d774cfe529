"""Conversion of a subscriber's events into chunks of speech, with one splitter for each run."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from streamseg.chunking.splitter import REQUIRED_TIERS, Chunk, ChunkSplitter, validate_max_length
from streamseg.client.tracking import RunKey
from streamseg.errors import EndpointError, SettingsError
from streamseg.events import Audio, BoundaryEvent, Event, Lost, Status
from streamseg.protocol.events import AUDIO_KIND

#: A running stream publishes its status at least this often.
MAX_HEARTBEAT_INTERVAL_SECONDS = 1.0


class EventSource(Iterable[Event], AsyncIterable[Event], Protocol):
    """The part of `Subscriber` that a `ChunkStream` uses."""

    endpoints: list[str]
    kinds: list[str]
    required_tiers: set[str]
    statuses: dict[str, Status]
    yields_status: bool


class ChunkStream:
    """Yields the chunks of all of a subscriber's streams, with `for` or `async for`.

    Args:
        events: the subscriber. It is reconfigured to yield statuses and to require the speech and
            word tiers.
        max_length: the maximum length of a chunk, in seconds.

    Raises:
        SettingsError: `max_length` is too small, or `events` lacks a necessary subscription.
        EndpointError: during iteration, none of the daemon's streams publishes audio.
        DaemonLostError: during iteration, the subscriber timed out. Iteration may continue.
    """

    def __init__(self, events: EventSource, max_length: float) -> None:
        if not {*REQUIRED_TIERS, AUDIO_KIND}.issubset(events.kinds):
            raise SettingsError(
                "chunks need Subscriber(audio=True) with speech and word tiers,"
                f" but it subscribes to {events.kinds}"
            )
        self._max_length = validate_max_length(max_length)
        self._events = events
        self._splitters: dict[RunKey, ChunkSplitter] = {}
        events.yields_status = True
        events.required_tiers |= REQUIRED_TIERS

    def __iter__(self) -> Iterator[Chunk]:
        for event in self._events:
            yield from map(self._add_lag, self._handle_event(event))
        yield from self._flush_runs(list(self._splitters))

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        async for event in self._events:
            for chunk in self._handle_event(event):
                yield self._add_lag(chunk)
        for chunk in self._flush_runs(list(self._splitters)):
            yield chunk

    def _add_lag(self, chunk: Chunk) -> Chunk:
        """Set `lag` to the age of the newest audio received, dated from the latest status."""
        status = self._events.statuses.get(chunk.stream)
        if status is None:
            return chunk
        read_at = status.wall_time
        if splitter := self._splitters.get((status.stream, status.run)):
            seconds_since_status = (splitter.position - status.sample) / chunk.sample_rate
            read_at += min(max(seconds_since_status, 0.0), MAX_HEARTBEAT_INTERVAL_SECONDS)
        return replace(chunk, lag=max(0.0, time.time() - read_at))

    def _flush_runs(self, run_keys: list[RunKey]) -> Iterator[Chunk]:
        """Remove the splitters of these runs, and yield the speech that they still buffer."""
        for run_key in run_keys:
            if splitter := self._splitters.pop(run_key, None):
                yield from splitter.flush()

    def _handle_event(self, event: Event) -> Iterator[Chunk]:
        run_key = (event.stream, event.run)
        if isinstance(event, Status):
            yield from self._handle_status(run_key, event)
        elif splitter := self._splitters.get(run_key):
            if isinstance(event, BoundaryEvent):
                yield from splitter.add_boundary(event)
            elif isinstance(event, Audio):
                yield from splitter.add_audio(event.sample, event.samples)
            elif not isinstance(event, Lost) or "/speech/" in event.topic:
                # After a gap or a lost speech boundary, the utterance's end may never arrive.
                yield from splitter.flush()

    def _handle_status(self, run_key: RunKey, status: Status) -> Iterator[Chunk]:
        self._check_audio_is_published(status.streams)
        # With several endpoints, two daemons may run streams of the same name at once.
        supersedes_other_runs = status.type == "start" or len(self._events.endpoints) == 1
        if run_key not in self._splitters and supersedes_other_runs:
            # An earlier run of this stream terminated without sending `end`.
            yield from self._flush_runs([key for key in self._splitters if key[0] == status.stream])
        # A waiting source keeps its splitter, because it may resume in the middle of a word.
        is_finished = status.type == "end" or status.state not in ("running", "waiting")
        if is_finished or not REQUIRED_TIERS.issubset(status.watermarks):
            yield from self._flush_runs([run_key])
        elif status.audio and status.state == "running":
            if run_key not in self._splitters:
                self._splitters[run_key] = ChunkSplitter(
                    status.stream, status.sample_rate, self._max_length, status.latency
                )
            self._splitters[run_key].latency = status.latency

    def _check_audio_is_published(self, stream_count: int) -> None:
        statuses = self._events.statuses.values()
        if len(statuses) >= stream_count and not any(status.audio for status in statuses):
            raise EndpointError(
                f"the daemon on {', '.join(self._events.endpoints)} publishes no audio;"
                " start it with --audio"
            )
