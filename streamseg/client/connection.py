"""Connection of a client's socket to a daemon, and a subscriber's state for one endpoint."""

import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import zmq

from streamseg.client.handshake import HandshakeMonitor
from streamseg.client.tracking import CompletionTracker
from streamseg.errors import EndpointError, SettingsError
from streamseg.protocol.endpoints import get_socket_path, is_listening, read_key_pair

#: ZeroMQ closes a subscriber's connection if it delivers a larger frame.
MAX_EVENT_BYTES = 1 << 24
#: The interval between a subscriber's attempts to connect to a daemon that refuses it.
RECONNECT_INTERVAL_SECONDS = 0.5
TCP_KEEPALIVE_IDLE_SECONDS = 10
TCP_KEEPALIVE_INTERVAL_SECONDS = 2

logger = logging.getLogger(__name__)


class CurveKeys(NamedTuple):
    """The daemon's public key and the client's key pair, in Z85."""

    server: bytes
    public: bytes
    secret: bytes


def read_curve_keys(
    server_key: str | os.PathLike[str] | None, secret_key: str | os.PathLike[str] | None
) -> CurveKeys | None:
    """Read the daemon's `.key` file and the client's `.key_secret` file.

    Returns:
        The keys, or None if both paths are None.

    Raises:
        SettingsError: only one of the paths is given.
        EndpointError: a file does not contain the expected key.
    """
    if server_key is None and secret_key is None:
        return None
    if server_key is None or secret_key is None:
        missing_parameter = (
            "server_key (--server-key)" if server_key is None else "secret_key (--secret-key)"
        )
        raise SettingsError(
            f"{missing_parameter} is missing;"
            " CURVE needs both the server's key and this client's secret key"
        )
    server, _ = read_key_pair(str(server_key), secret=False)
    public, secret = read_key_pair(str(secret_key), secret=True)
    return CurveKeys(server, public, secret or b"")


def connect_socket(socket: zmq.Socket[bytes], endpoint: str, keys: CurveKeys | None) -> None:
    """Start connecting `socket` to `endpoint`. The daemon need not be running yet.

    Raises:
        EndpointError: `endpoint` is malformed, or is an ipc socket that this user may not use.
    """
    # Keep-alive closes a connection whose daemon is unreachable, so that ZeroMQ can reconnect.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = TCP_KEEPALIVE_IDLE_SECONDS
    socket.tcp_keepalive_intvl = TCP_KEEPALIVE_INTERVAL_SECONDS
    socket.ipv6 = "[" in endpoint
    if path := get_socket_path(endpoint):
        # This raises if permission is denied, where ZeroMQ would retry forever without an error.
        is_listening(path)
    elif keys:
        # Only TCP uses CURVE; an ipc socket is protected by its file permissions.
        socket.curve_serverkey = keys.server
        socket.curve_publickey = keys.public
        socket.curve_secretkey = keys.secret
    try:
        socket.connect(endpoint)
    except zmq.ZMQError:
        raise EndpointError(
            f"{endpoint!r} is not an endpoint; expected ipc:///PATH or tcp://HOST:PORT"
        ) from None


class SubscriberConnection:
    """A SUB socket for one endpoint. It reconnects for as long as the daemon refuses it."""

    def __init__(self, endpoint: str, completion: CompletionTracker) -> None:
        self.endpoint = endpoint
        self.completion = completion
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        #: The reason for the latest refusal; empty once a message arrives.
        self.refusal = ""
        #: The time that the subscriber has spent waiting since this endpoint's last message.
        self.idle_seconds = 0.0
        # No probe: the daemon would count its connection as a second subscriber.
        self._monitor = HandshakeMonitor(self.socket)
        self._refusal_checked_at = 0.0

    def open(self, topics: Iterable[bytes], keys: CurveKeys | None, queue_messages: int) -> None:
        """Subscribe to `topics` and connect, with a receive queue of `queue_messages`.

        Raises:
            EndpointError: as for `connect_socket`.
        """
        self.socket.rcvhwm = queue_messages
        self.socket.maxmsgsize = MAX_EVENT_BYTES
        for topic in topics:
            self.socket.subscribe(topic)
        connect_socket(self.socket, self.endpoint, keys)

    def receive_body(self) -> bytes | None:
        """Return the body of the next message without blocking, or None if none is queued."""
        try:
            *_, body = self.socket.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            if time.monotonic() - self._refusal_checked_at >= RECONNECT_INTERVAL_SECONDS:
                self._reconnect_if_refused()
            return None
        self.idle_seconds = 0.0
        self.refusal = ""
        return body

    def close(self) -> None:
        """Close the socket, and discard any queued messages."""
        self._monitor.close()
        self.socket.close(linger=0)

    def _reconnect_if_refused(self) -> None:
        self._refusal_checked_at = time.monotonic()
        refusal = self._monitor.read_refusal()
        if not refusal:
            return
        if refusal != self.refusal:
            logger.warning("%s: %s (reconnecting)", self.endpoint, refusal)
        self.refusal = refusal
        with suppress(zmq.ZMQError):
            self.socket.disconnect(self.endpoint)
        self.socket.connect(self.endpoint)
