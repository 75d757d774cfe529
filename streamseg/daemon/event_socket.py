"""The one XPUB socket that carries the events of all streams to subscribers.

The socket has XPUB_NODROP set, so a send fails as a whole if any matching subscriber's queue is
full. `try_send` reports that failure, which lets a stream apply backpressure to its source. `send`
instead repeats the send with the option cleared, so that only the full subscribers miss it.
"""

import threading
import time
from contextlib import ExitStack

import zmq

from streamseg.config import DaemonSettings
from streamseg.daemon.binding import bind_endpoints
from streamseg.daemon.connection_monitor import ConnectionMonitor, close_gracefully
from streamseg.events import Heartbeat, Message
from streamseg.protocol import events as protocol
from streamseg.protocol.endpoints import get_user_endpoint

#: How long a full subscriber may block a stream while other subscribers are connected.
BACKPRESSURE_TIMEOUT_SECONDS = 5.0
MAX_SUBSCRIPTION_BYTES = 2048

#: The first byte of an XPUB message that subscribes; the topic prefix follows it.
_SUBSCRIBE_BYTE = b"\x01"
# Plain integers are faster than pyzmq's enums.
_TOPIC_FLAGS = int(zmq.NOBLOCK | zmq.SNDMORE)
_BODY_FLAGS = int(zmq.NOBLOCK)


class EventSocket:
    """Binds the `daemon.publish` endpoints. Thread-safe; no method waits for a subscriber.

    Attributes:
        endpoints: the bound endpoints, with any wildcard port resolved.
        has_dropped_messages: whether a message has ever been dropped for any subscriber.

    Raises:
        EndpointError: an endpoint cannot be bound.
    """

    def __init__(self, settings: DaemonSettings) -> None:
        self.has_dropped_messages = False
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.sndhwm = settings.queue
        self._socket.maxmsgsize = MAX_SUBSCRIPTION_BYTES
        self._socket.tcp_keepalive = 1
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self._socket.setsockopt(zmq.XPUB_NODROP, 1)
        self._monitor = ConnectionMonitor(self._socket)
        try:
            endpoints = settings.publish or [get_user_endpoint()]
            self.endpoints = bind_endpoints(
                self._socket, endpoints, settings, self._resources, "publish"
            )
        except BaseException:
            self.close()
            raise

    def send(self, message: Message) -> None:
        """Send `message` to every subscriber whose queue has space.

        ZeroMQ then drops all messages for a full subscriber until its queue has drained.
        """
        frames = protocol.encode_message(message)
        with self._lock:
            if not self._try_send_frames(*frames):
                self.has_dropped_messages = True
                self._socket.setsockopt(zmq.XPUB_NODROP, 0)
                self._try_send_frames(*frames)
                self._socket.setsockopt(zmq.XPUB_NODROP, 1)

    def try_send(self, message: Message, *, blocked_since: float) -> bool:
        """Send `message` only if every subscriber's queue has space; return whether it was sent.

        Once `BACKPRESSURE_TIMEOUT_SECONDS` have passed since the monotonic time `blocked_since`,
        with several subscribers connected throughout, this behaves as `send` and returns True.
        """
        timeout_start = max(blocked_since, self._monitor.multiple_connections_since)
        if time.monotonic() - timeout_start > BACKPRESSURE_TIMEOUT_SECONDS:
            self.send(message)
            return True
        frames = protocol.encode_message(message)
        with self._lock:
            return self._try_send_frames(*frames)

    def send_probe_reply(self, heartbeat: Heartbeat) -> None:
        """Send `heartbeat` on the probe topic, where a full subscriber cannot block it."""
        with self._lock:
            _, body = protocol.encode_message(heartbeat)
            self._try_send_frames(protocol.PROBE_TOPIC, body)

    def receive_subscriptions(self) -> list[bytes]:
        """Update the connections, and return the prefixes subscribed to since the last call."""
        with self._lock:
            self._monitor.process_events()
            messages = []
            while self._socket.poll(0):
                messages.append(self._socket.recv())
        return [message[1:] for message in messages if message.startswith(_SUBSCRIBE_BYTE)]

    def find_backlogged_subscribers(self) -> set[int]:
        """Return the file descriptor of each subscriber that has messages queued."""
        with self._lock:
            return self._monitor.find_backlogged_descriptors()

    def close(self) -> threading.Thread:
        """Release the endpoints. Messages that are sent afterwards are discarded.

        Returns:
            The delivery thread, which exits once subscribers have read all queued messages.
        """
        with self._lock:
            connections = self._monitor.detach_connections()
            self._socket.close(linger=-1)
        self._resources.close()

        def deliver_queued_messages() -> None:
            self._context.term()
            close_gracefully(connections)

        delivery_thread = threading.Thread(target=deliver_queued_messages, daemon=True)
        delivery_thread.start()
        return delivery_thread

    def _try_send_frames(self, topic: bytes, body: bytes) -> bool:
        """Return False if a subscriber is full. A closed socket returns True, to end retries."""
        if self._socket.closed:
            return True
        try:
            self._socket.send(topic, _TOPIC_FLAGS)
        except zmq.Again:
            return False
        self._socket.send(body, _BODY_FLAGS)
        return True
