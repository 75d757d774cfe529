"""Builds one stream's events, with their sequence numbers and status, and applies backpressure."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from streamseg.arrays import Float32Array
from streamseg.daemon.event_socket import EventSocket
from streamseg.daemon.meter import MIN_LEVEL_DB
from streamseg.daemon.worker_lock import release_worker_lock
from streamseg.events import (
    ALL_TIERS,
    Audio,
    Boundary,
    BoundaryEvent,
    Gap,
    Heartbeat,
    Message,
    Signal,
    State,
    Status,
    Tier,
)
from streamseg.pcm import convert_to_int16
from streamseg.protocol.events import AUDIO_KIND

#: ZeroMQ limits its queues in messages, so these two limits are what bounds them in bytes.
MAX_AUDIO_MESSAGE_SAMPLES = 2048
MAX_DETAIL_CHARACTERS = 1000
#: The range of the exponential backoff between attempts to send to a full subscriber.
MIN_RETRY_DELAY_SECONDS = 0.001
MAX_RETRY_DELAY_SECONDS = 0.05
#: A stream counts as backpressured for this long after a failed attempt.
BACKPRESSURE_HOLD_SECONDS = 1.0
BACKPRESSURE_DETAIL = "a subscriber is not reading"


class StreamStatus(NamedTuple):
    """The fields of `events.Status` that a stream's worker updates; see that class for each.

    It is immutable and replaced as a whole, so other threads read it without a lock.
    """

    preset: str
    audio: bool
    watermarks: dict[Tier, int]
    state: State = "waiting"
    detail: str = ""
    sample_rate: int = 0
    model: str = ""
    latency: dict[Tier, float] = {}  # noqa: RUF012
    sample: int = 0
    wall_time: float = 0.0
    level: float = MIN_LEVEL_DB
    signal: Signal = "ok"
    lost_samples: int = 0
    accepts: bool = False
    call: bool = False


class StreamPublisher:
    """Publishes one stream on the shared `EventSocket`.

    Any thread may call `send_heartbeat` and `send_probe_reply`, which never block. The other
    methods belong to the stream's worker while it runs.

    Attributes:
        stream_name: the `stream` field of every event.
        status: assigned only after the events that it covers have been sent, so that a
            heartbeat's watermarks never run ahead of the boundaries.
        blocks_when_full: whether a send waits for a full subscriber, or drops the message for it.
        sent_counts: the messages sent in this run, for each tier and for "audio".
    """

    def __init__(
        self,
        stream_name: str,
        status: StreamStatus,
        event_socket: EventSocket,
        get_daemon_id_and_stream_count: Callable[[], tuple[str, int]],
    ) -> None:
        self.stream_name = stream_name
        self.status = status
        self.blocks_when_full = False
        self._event_socket = event_socket
        self._get_daemon_id_and_stream_count = get_daemon_id_and_stream_count
        self._last_blocked_at = -math.inf
        self._last_sent_at = time.monotonic()
        #: Orders the status topic, on which both the worker and the main thread send.
        self._status_lock = threading.RLock()
        self.begin_run()

    @property
    def is_backpressured(self) -> bool:
        """Whether a full subscriber blocked a send in the last `BACKPRESSURE_HOLD_SECONDS`."""
        return time.monotonic() - self._last_blocked_at < BACKPRESSURE_HOLD_SECONDS

    def begin_run(self) -> None:
        """Generate a new run id, and reset the sequence numbers and sample counts to 0."""
        with self._status_lock:
            self._run_id = secrets.token_hex(4)
            self._status_seq = 0
            self.sent_counts: dict[str, int] = dict.fromkeys((*ALL_TIERS, AUDIO_KIND), 0)
            watermarks = dict.fromkeys(self.status.watermarks, 0)
            self.status = self.status._replace(sample=0, lost_samples=0, watermarks=watermarks)

    def send_boundaries(self, boundaries: Iterable[Boundary]) -> None:
        """Send each boundary on the topic of its tier."""
        for boundary in boundaries:
            event = BoundaryEvent(
                boundary.tier,
                boundary.edge,
                boundary.sample,
                boundary.time,
                boundary.score,
                boundary.label,
                stream=self.stream_name,
                run=self._run_id,
                seq=self.sent_counts[boundary.tier],
            )
            self._send(event)
            self.sent_counts[boundary.tier] += 1

    def send_audio_with_boundaries(
        self, start_sample: int, samples: Float32Array, sample_rate: int, boundaries: list[Boundary]
    ) -> None:
        """Send audio as 16-bit messages, each preceded by the boundaries up to its end.

        Args:
            start_sample: the index of `samples[0]` in the stream.
            samples: shaped (samples,), with full scale at 1.
            sample_rate: in Hz.
            boundaries: what the segmenter returned for `samples`. Their order is preserved.
        """
        pcm = convert_to_int16(samples)
        pending_boundaries = deque(boundaries)
        for offset in range(0, len(pcm), MAX_AUDIO_MESSAGE_SAMPLES):
            chunk = pcm[offset : offset + MAX_AUDIO_MESSAGE_SAMPLES]
            chunk_start = start_sample + offset
            while pending_boundaries and pending_boundaries[0].sample <= chunk_start + len(chunk):
                self.send_boundaries([pending_boundaries.popleft()])
            event = Audio(
                sample=chunk_start,
                sample_rate=sample_rate,
                pcm=chunk.tobytes(),
                stream=self.stream_name,
                run=self._run_id,
                seq=self.sent_counts[AUDIO_KIND],
            )
            self._send(event)
            self.sent_counts[AUDIO_KIND] += 1
        self.send_boundaries(pending_boundaries)

    def send_gap(self, start_sample: int, end_sample: int, reason: str) -> None:
        """Report that the samples [start_sample, end_sample) were never segmented."""
        with self._status_lock:
            event = Gap(
                start=start_sample,
                end=end_sample,
                reason=reason[:MAX_DETAIL_CHARACTERS],
                stream=self.stream_name,
                run=self._run_id,
                seq=self._status_seq,
            )
            self._send(event)
            self._status_seq += 1

    def send_state_change(self, event_type: type[Status], state: State, detail: str = "") -> None:
        """Set `state` and `detail`, and send them as `event_type` before any other heartbeat."""
        with self._status_lock:
            self.status = self.status._replace(state=state, detail=detail[:MAX_DETAIL_CHARACTERS])
            self._send(self._build_status_event(event_type))
            self._status_seq += 1

    def send_heartbeat(self, lag_seconds: float) -> bool:
        """Send a heartbeat unless that would block; return whether it was sent."""
        if not self._status_lock.acquire(blocking=False):
            return False
        try:
            # Subscribers track a call from `start` to `end`, so no heartbeat may lie outside them.
            if self.status.call and self.status.state != "running":
                return False
            heartbeat = self._build_status_event(Heartbeat, lag_seconds)
            is_sent = self._try_send(heartbeat, blocked_since=self._last_sent_at)
            if is_sent:
                self._status_seq += 1
            return is_sent
        finally:
            self._status_lock.release()

    def send_probe_reply(self) -> None:
        """Send the status to probes only, as "waiting" if the stream is backpressured."""
        heartbeat = self._build_status_event(Heartbeat)
        if self.is_backpressured:
            heartbeat = replace(heartbeat, state="waiting", detail=BACKPRESSURE_DETAIL)
        self._event_socket.send_probe_reply(heartbeat)

    def _build_status_event[StatusEvent: Status](
        self, event_type: type[StatusEvent], lag_seconds: float = 0.0
    ) -> StatusEvent:
        daemon_id, stream_count = self._get_daemon_id_and_stream_count()
        # Read before `sent_counts`, so that the counts cover at least what the status does.
        status_fields = self.status._asdict()
        return event_type(
            stream=self.stream_name,
            run=self._run_id,
            seq=self._status_seq,
            daemon=daemon_id,
            streams=stream_count,
            lag=lag_seconds,
            sent=self.sent_counts.copy(),
            **status_fields,
        )

    def _send(self, message: Message) -> None:
        """Send `message`, retrying for as long as a full subscriber blocks it."""
        first_attempt_at = time.monotonic()
        delay_seconds = MIN_RETRY_DELAY_SECONDS
        while not self._try_send(message, blocked_since=first_attempt_at):
            self._last_blocked_at = time.monotonic()
            # Other sources keep running while this one waits.
            release_worker_lock()
            time.sleep(delay_seconds)
            delay_seconds = min(2 * delay_seconds, MAX_RETRY_DELAY_SECONDS)

    def _try_send(self, message: Message, *, blocked_since: float) -> bool:
        if not self.blocks_when_full:
            self._event_socket.send(message)
        elif not self._event_socket.try_send(message, blocked_since=blocked_since):
            return False
        self._last_sent_at = time.monotonic()
        return True
