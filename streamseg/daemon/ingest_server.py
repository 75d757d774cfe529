"""Accepts calls from senders on one ROUTER socket, and schedules them on a pool of workers.

One receiver thread owns the socket and the table of calls. It appends each packet to its
`CallStream`, and puts the call on the run queue unless it is already scheduled. A worker thread
processes one batch of the call's packets, and requeues the call at the back if more are pending,
which makes scheduling round-robin. A ZeroMQ socket is not thread-safe, so workers pass their
replies back to the receiver.

With many calls, waking a thread costs more than processing one packet. Above
`BATCHING_STREAM_THRESHOLD` the receiver therefore polls instead of blocking, and delays each call
so that a batch holds two packets.

Whatever a sender can vary goes at the end of a refusal's reason, after ", not ", where
`log_refusal` omits it.
"""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Container
from contextlib import ExitStack
from dataclasses import dataclass

import zmq

from streamseg.config import DaemonSettings, StreamConfig
from streamseg.daemon.access import log_refusal
from streamseg.daemon.binding import bind_endpoints
from streamseg.daemon.call_stream import CallStream
from streamseg.daemon.stream_publisher import StreamPublisher
from streamseg.errors import RefusedError
from streamseg.events import State
from streamseg.protocol import ingest
from streamseg.protocol.codec import format_value

#: More workers would only contend for the GIL.
WORKER_COUNT = 2
#: ZeroMQ's queue limit for each connection, in each direction.
HIGH_WATER_MARK_MESSAGES = 64
#: The receiver's polling interval, which bounds the delay of a reply: with open calls, and without.
ACTIVE_POLL_INTERVAL_MS = 5
IDLE_POLL_INTERVAL_MS = 200
#: Packets are batched while more than this many calls are open.
BATCHING_STREAM_THRESHOLD = 50
#: Just long enough for a call's next 20 ms packet to join the same batch.
BATCHING_DELAY_SECONDS = 0.021
#: While batching, the receiver schedules calls and sends replies after at most this many messages.
MAX_MESSAGES_PER_POLL = 256
EXPIRY_CHECK_INTERVAL_SECONDS = 0.1
HEARTBEAT_INTERVAL_SECONDS = 1.0
#: The `detail` of a call that ended after `daemon.call_timeout` with no packet.
TIMEOUT_DETAIL = "the sender fell silent"

# Plain integers are faster than pyzmq's enums.
_RCVMORE = int(zmq.RCVMORE)
_NOBLOCK = int(zmq.NOBLOCK)


@dataclass
class CallTotals:
    """Counters since the daemon started. The durations cover only calls that have ended."""

    call_count: int = 0
    refusal_count: int = 0
    audio_seconds: float = 0.0
    lost_seconds: float = 0.0


class IngestServer:
    """Binds the `daemon.accept` endpoints, and receives calls after `start`.

    Attributes:
        call_config: applies to calls that open after it is assigned.
        reserved_names: the names of the daemon's sources, which no call may use.
        totals: the counters for the metrics.
        endpoints: the bound endpoints, with any wildcard port resolved.

    Raises:
        EndpointError: an endpoint cannot be bound.
    """

    def __init__(
        self,
        settings: DaemonSettings,
        call_config: StreamConfig,
        create_publisher: Callable[[str, StreamConfig], StreamPublisher],
    ) -> None:
        self.call_config = call_config
        self.reserved_names: Container[str] = ()
        self.totals = CallTotals()
        self._settings = settings
        self._create_publisher = create_publisher
        self._calls_by_name: dict[str, CallStream] = {}
        self._calls_by_peer: dict[bytes, CallStream] = {}
        #: Scheduled calls, each with the monotonic time at which it enters the run queue.
        self._delayed_calls = deque[tuple[float, CallStream]]()
        self._run_queue = queue.SimpleQueue[CallStream]()
        #: From the workers: a reply for a call's sender, or None once the call has ended.
        self._pending_replies = deque[tuple[CallStream, bytes | None]]()
        self._is_stopping = False
        self._receiver_thread = threading.Thread(target=self._run_receiver, daemon=True)
        with ExitStack() as resources:
            self._socket = _create_router_socket(settings)
            resources.callback(self._socket.close, linger=0)
            self.endpoints = bind_endpoints(
                self._socket, settings.accept, settings, resources, "accept"
            )
            self._resources = resources.pop_all()

    @property
    def calls(self) -> list[CallStream]:
        """A snapshot of the open calls, which any thread may take."""
        return list(self._calls_by_name.values())

    @property
    def call_count(self) -> int:
        """The number of open calls."""
        return len(self._calls_by_name)

    @property
    def _is_batching(self) -> bool:
        return len(self._calls_by_name) > BATCHING_STREAM_THRESHOLD

    def is_responsive(self, timeout_seconds: float) -> bool:
        """Return whether the receiver is alive, and no batch has run for `timeout_seconds`."""
        stalled_before = time.monotonic() - timeout_seconds
        is_stalled = any(call.busy_since <= stalled_before for call in self.calls)
        return self._receiver_thread.is_alive() and not is_stalled

    def start(self) -> None:
        """Start the receiver and the workers, unless they have been started."""
        if self._receiver_thread.ident is None:
            self._receiver_thread.start()
            for _ in range(WORKER_COUNT):
                threading.Thread(target=self._run_worker, daemon=True).start()

    def send_heartbeats(self, *, is_probed: bool) -> None:
        """Send a heartbeat for each call that is due one, or for every call if `is_probed`.

        Each call has its own timer, so that hundreds of heartbeats are not sent in one burst.
        """
        now = time.monotonic()
        for call in self.calls:
            if is_probed or now - call.last_heartbeat_at >= HEARTBEAT_INTERVAL_SECONDS:
                call.last_heartbeat_at = now
                call.publisher.send_heartbeat(call.lag_seconds)

    def stop(self) -> None:
        """Stop receiving, without waiting. Workers process queued packets and send each `end`."""
        self._is_stopping = True

    def close(self, deadline: float) -> None:
        """Wait for the receiver until the monotonic `deadline`; close the socket if it exited."""
        if self._receiver_thread.is_alive():
            self._receiver_thread.join(max(0, deadline - time.monotonic()))
        if not self._receiver_thread.is_alive():
            self._resources.close()

    def _run_worker(self) -> None:
        while True:
            call = self._run_queue.get()
            reply = call.process_pending_packets()
            if reply or call.has_ended:
                self._pending_replies.append((call, reply))
            if not call.has_ended and call.reschedule_if_pending():
                self._run_queue.put(call)

    def _run_receiver(self) -> None:
        last_expiry_check_at = 0.0
        while not self._is_stopping:
            self._poll_socket()
            self._release_delayed_calls(time.monotonic())
            self._send_pending_replies()
            now = time.monotonic()
            if now - last_expiry_check_at > EXPIRY_CHECK_INTERVAL_SECONDS:
                last_expiry_check_at = now
                self._expire_calls(now)
        self._stop_calls()

    def _stop_calls(self) -> None:
        """End every call as "stopped", and wait for the workers to finish them."""
        self._release_delayed_calls(math.inf)
        for call in self.calls:
            self._end_call(call, "stopped")
        while self._calls_by_name:
            time.sleep(ACTIVE_POLL_INTERVAL_MS / 1000)
            self._send_pending_replies()

    def _poll_socket(self) -> None:
        """Wait for one message or, while batching, read the queued messages and then sleep."""
        if not self._is_batching:
            self._receive_message()
            return
        for _ in range(MAX_MESSAGES_PER_POLL):
            if not self._receive_message(_NOBLOCK):
                self._release_delayed_calls(time.monotonic())
                time.sleep(ACTIVE_POLL_INTERVAL_MS / 1000)
                return

    def _release_delayed_calls(self, now: float) -> None:
        while self._delayed_calls and self._delayed_calls[0][0] <= now:
            _, call = self._delayed_calls.popleft()
            self._run_queue.put(call)

    def _receive_message(self, flags: int = 0) -> bool:
        """Receive and handle one message; return False if none arrived.

        ZeroMQ fair-queues the connections, so a flood delays only the connection that sends it.
        """
        socket = self._socket
        try:
            peer = socket.recv(flags)
        except zmq.Again:
            return False
        body = socket.recv()
        try:
            if socket.get(_RCVMORE):
                frame_count = 1 + len(socket.recv_multipart())
                raise RefusedError(f"a message must be one frame, not {frame_count}")
            self._handle_request(peer, *ingest.decode_request(body))
        except RefusedError as error:
            self.totals.refusal_count += 1
            log_refusal(str(error))
            self._send_reply(peer, ingest.encode_reply("refused", reason=str(error)))
        return True

    def _handle_request(
        self, peer: bytes, header: ingest.CallHeader, sample: int, payload: bytes | None
    ) -> None:
        """Handle an `audio` request, or a `close` request if `payload` is None."""
        is_close = payload is None
        call = self._calls_by_name.get(header.stream)
        if call is None and is_close:
            self._send_reply(peer, ingest.encode_reply("closed"))
            return
        peer_call = self._calls_by_peer.get(peer, call)
        if peer_call and peer_call is not call:
            raise RefusedError(
                "a connection must carry one stream at a time,"
                f" not {format_value(peer_call.header.stream)} and {format_value(header.stream)}"
            )
        if call is None:
            call = self._open_call(header)
        elif header != call.header:
            raise _build_header_mismatch_error(header, call.header)
        if call.peer != peer:
            self._assign_peer(call, peer)
        # A `close` after skipped samples needs an empty packet, to mark the end of the gap.
        has_packet = not is_close or sample != call.next_sample
        # Audio that arrives while a call is ending becomes part of the next run's initial gap.
        if has_packet and not call.is_ending and call.add_packet(sample, payload or b""):
            delay_seconds = BATCHING_DELAY_SECONDS if self._is_batching else 0.0
            self._delayed_calls.append((call.last_received_at + delay_seconds, call))
        if is_close:
            self._end_call(call, "ended")

    def _open_call(self, header: ingest.CallHeader) -> CallStream:
        header.validate()
        if header.stream in self.reserved_names:
            raise RefusedError(
                "stream must be a name that none of the daemon's sources has,"
                f" not {format_value(header.stream)}"
            )
        if self.call_count >= self._settings.max_calls:
            raise RefusedError(f"the daemon is full, with daemon.max_calls = {self.call_count}")
        # Read once, since the main thread may replace it.
        config = self.call_config
        publisher = self._create_publisher(header.stream, config)
        max_queue_delay_seconds = self._settings.buffer + config.window_delay_seconds
        call = CallStream(header, config, publisher, max_queue_delay_seconds)
        self._calls_by_name[header.stream] = call
        self._socket.rcvtimeo = ACTIVE_POLL_INTERVAL_MS
        self.totals.call_count += 1
        return call

    def _assign_peer(self, call: CallStream, peer: bytes) -> None:
        """Associate `call` with the connection `peer`, which changes if the sender reconnects."""
        self._calls_by_peer.pop(call.peer, None)
        self._calls_by_peer[peer] = call
        call.peer = peer

    def _end_call(self, call: CallStream, state: State, detail: str = "") -> None:
        if call.request_end(state, detail):
            self._run_queue.put(call)

    def _expire_calls(self, now: float) -> None:
        """End the calls that have timed out, or whose name a reload has given to a source."""
        for call in self.calls:
            if now - call.last_received_at > self._settings.call_timeout:
                self._end_call(call, "ended", TIMEOUT_DETAIL)
            elif call.header.stream in self.reserved_names:
                self._end_call(call, "stopped", "a source took its name")
        if not self._calls_by_name:
            self._socket.rcvtimeo = IDLE_POLL_INTERVAL_MS

    def _send_pending_replies(self) -> None:
        while self._pending_replies:
            call, reply = self._pending_replies.popleft()
            if reply:
                self._send_reply(call.peer, reply)
            else:
                self._remove_call(call)

    def _remove_call(self, call: CallStream) -> None:
        """Remove an ended call, and send a final reply if it failed or its sender closed it."""
        del self._calls_by_name[call.header.stream]
        del self._calls_by_peer[call.peer]
        status = call.publisher.status
        self.totals.audio_seconds += status.sample / call.header.sample_rate
        self.totals.lost_seconds += status.lost_samples / call.header.sample_rate
        if status.state == "failed":
            self._send_reply(call.peer, ingest.encode_reply("refused", reason=status.detail))
        elif status.state == "ended" and not status.detail:
            self._send_reply(call.peer, ingest.encode_reply("closed"))

    def _send_reply(self, peer: bytes, body: bytes) -> None:
        """Send without blocking. ZeroMQ drops `body` if `peer` is disconnected or not reading."""
        self._socket.send_multipart((peer, body))


def _build_header_mismatch_error(
    header: ingest.CallHeader, open_header: ingest.CallHeader
) -> RefusedError:
    """Explain why `header` cannot continue the call of the same name that `open_header` opened."""
    if header.token != open_header.token:
        return RefusedError(
            f"stream must be a name that no other sender has, not {format_value(header.stream)}"
        )
    return RefusedError(
        "sample_rate and encoding must be those that opened the call,"
        f" not {format_value(header.sample_rate)} and {format_value(header.encoding)}"
    )


def _create_router_socket(settings: DaemonSettings) -> zmq.Socket[bytes]:
    # A context has one authenticator, so this socket cannot share the event socket's context.
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    socket = context.socket(zmq.ROUTER)
    socket.rcvhwm = HIGH_WATER_MARK_MESSAGES
    socket.sndhwm = HIGH_WATER_MARK_MESSAGES
    socket.maxmsgsize = ingest.MAX_FRAME_BYTES
    socket.tcp_keepalive = 1
    socket.backlog = settings.max_calls
    socket.rcvtimeo = IDLE_POLL_INTERVAL_MS
    return socket
