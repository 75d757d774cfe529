"""The daemon's current set of streams, and the operations that apply to all of them."""

import itertools
import secrets
import time
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial

from streamseg.config import Config, StreamConfig
from streamseg.daemon.audio_queue import BoundedAudioQueue
from streamseg.daemon.event_socket import EventSocket
from streamseg.daemon.ingest_server import IngestServer
from streamseg.daemon.source_stream import SourceStream
from streamseg.daemon.stream_publisher import StreamPublisher, StreamStatus
from streamseg.events import Alive, End, Idle, State
from streamseg.sources.readers import create_reader

#: How long workers get to process their queued audio after they are told to stop.
FLUSH_TIMEOUT_SECONDS = 1.0
#: The maximum number of streams whose problem `format_summary` describes.
MAX_SUMMARY_PROBLEMS = 3


class StreamRegistry:
    """Owns the sources and the ingest server.

    Only the main thread calls its methods; any thread may read its properties.

    Attributes:
        ingest_server: owns the calls; None if the daemon does not accept calls.

    Raises:
        EndpointError: a `daemon.accept` endpoint cannot be bound.
    """

    def __init__(self, config: Config, event_socket: EventSocket) -> None:
        self._settings = config.daemon
        self._event_socket = event_socket
        self._daemon_id = secrets.token_hex(4)
        self._daemon_heartbeat_seq = itertools.count()
        self._sources_by_name: dict[str, SourceStream] = {}
        self.ingest_server: IngestServer | None = None
        if config.calls:
            create_publisher = partial(self._create_publisher, is_call=True)
            self.ingest_server = IngestServer(config.daemon, config.calls, create_publisher)

    @property
    def sources(self) -> list[SourceStream]:
        """A snapshot of the source streams."""
        return list(self._sources_by_name.values())

    @property
    def has_ended(self) -> bool:
        """Whether every source has ended. Always False with no sources, or if accepting calls."""
        return self._can_end and all(source.has_ended for source in self.sources)

    @property
    def has_failed(self) -> bool:
        """Whether every source has failed. Always False with no sources, or if accepting calls."""
        return self._can_end and all(source.failure_detail for source in self.sources)

    @property
    def _can_end(self) -> bool:
        return bool(self._sources_by_name) and self.ingest_server is None

    @property
    def _call_count(self) -> int:
        return self.ingest_server.call_count if self.ingest_server else 0

    def reconcile_streams(self, configs: Mapping[str, StreamConfig]) -> None:
        """Make the sources match `configs`, which is keyed by stream name.

        A source with the same name and input keeps running, and gets the new settings, unless it
        has failed. Every other existing source is stopped. New sources are opened but not started.
        """
        obsolete_sources = dict(self._sources_by_name)
        new_sources = {}
        for name, config in configs.items():
            source = obsolete_sources.get(name)
            if source and _can_reuse_source(source, config):
                new_sources[name] = obsolete_sources.pop(name)
                _update_source_config(source, config)
            else:
                new_sources[name] = self._open_source(name, config, source_count=len(configs))
        # Subscribers must stop counting these as ended before they receive a lower stream count.
        for source in obsolete_sources.values():
            if source.has_ended:
                _resend_end(source, "stopped", "")
        self._sources_by_name = new_sources
        if self.ingest_server:
            self.ingest_server.reserved_names = new_sources
        _stop_sources(obsolete_sources.values())

    def start(self) -> None:
        """Start the sources and the ingest server, skipping those that have been started."""
        for source in self.sources:
            source.start()
        if self.ingest_server:
            self.ingest_server.start()

    def stop(self) -> None:
        """Stop all streams, waiting `FLUSH_TIMEOUT_SECONDS` for workers and for no subscriber."""
        for source in self.sources:
            source.publisher.blocks_when_full = False
        deadline = time.monotonic() + FLUSH_TIMEOUT_SECONDS
        if self.ingest_server:
            self.ingest_server.stop()
        _stop_sources(self.sources)
        if self.ingest_server:
            self.ingest_server.close(deadline)

    def resend_end_events(self) -> None:
        """Publish each source's `end` again. Every source must have ended."""
        for source in self.sources:
            status = source.publisher.status
            _resend_end(source, status.state, status.detail)

    def send_heartbeats(self, *, is_probed: bool) -> None:
        """Send the heartbeats of the daemon, the calls and the sources.

        Args:
            is_probed: whether a probe, such as `streamseg status`, has just subscribed. A source
                that sends no heartbeat then sends its status on the probe topic.
        """
        is_idle = not (self._sources_by_name or self._call_count)
        # A subscriber that waits for one call by name receives no other stream's heartbeats.
        if is_idle or self.ingest_server:
            event_type = Idle if is_idle else Alive
            seq = next(self._daemon_heartbeat_seq)
            self._event_socket.send(event_type(stream="", run=self._daemon_id, seq=seq))
        if self.ingest_server:
            self.ingest_server.send_heartbeats(is_probed=is_probed)
        # Once every source has ended, no heartbeat may follow the `end` events.
        has_ended = self.has_ended
        for source in self.sources:
            is_sent = not has_ended and source.publisher.send_heartbeat(source.lag_seconds)
            if is_probed and not is_sent:
                source.publisher.send_probe_reply()

    def format_summary(self) -> str:
        """Return a line for `systemctl status`, such as "2 running, 5 calls; desk: silent"."""
        counts = Counter[str]()
        problems = []
        for name, source in self._sources_by_name.items():
            status = source.publisher.status
            counts[status.state] += 1
            if status.detail or status.signal != "ok":
                problems.append(f"{name}: {status.detail or status.signal}")
        counts["calls"] = self._call_count
        totals = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        return "; ".join([totals or "idle", *problems[:MAX_SUMMARY_PROBLEMS]])

    def _open_source(self, name: str, config: StreamConfig, source_count: int) -> SourceStream:
        reader = create_reader(
            config.source.input,
            config.source.options,
            speed=self._settings.speed,
            period=self._settings.period,
            stream_count=source_count,
        )
        audio_queue = BoundedAudioQueue(self._settings.buffer + config.window_delay_seconds)
        return SourceStream(config, reader, audio_queue, self._create_publisher(name, config))

    def _create_publisher(
        self, name: str, config: StreamConfig, *, is_call: bool = False
    ) -> StreamPublisher:
        status = StreamStatus(
            preset=config.settings.preset,
            audio=config.audio,
            watermarks=dict.fromkeys(config.tiers, 0),
            wall_time=time.time(),
            accepts=self.ingest_server is not None,
            call=is_call,
        )
        return StreamPublisher(
            name, status, self._event_socket, self._get_daemon_id_and_stream_count
        )

    def _get_daemon_id_and_stream_count(self) -> tuple[str, int]:
        return self._daemon_id, len(self._sources_by_name) + self._call_count


def _can_reuse_source(source: SourceStream, config: StreamConfig) -> bool:
    has_same_input = source.processor.config.source.has_same_input(config.source)
    return has_same_input and not source.failure_detail


def _update_source_config(source: SourceStream, config: StreamConfig) -> None:
    """Assign `config` only if it differs, since any assignment restarts the segmenter."""
    current_config = source.processor.config
    if config != current_config or config.model_identity != current_config.model_identity:
        source.processor.config = config


def _resend_end(source: SourceStream, state: State, detail: str) -> None:
    """Publish `end` for a source whose worker has exited. The main thread must not block."""
    source.publisher.blocks_when_full = False
    source.publisher.send_state_change(End, state, detail)


def _stop_sources(sources: Collection[SourceStream]) -> None:
    deadline = time.monotonic() + FLUSH_TIMEOUT_SECONDS
    for source in sources:
        source.stop()
    for source in sources:
        source.join(deadline)
