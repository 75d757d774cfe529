"""Detection of a daemon that refuses a client's ZMTP handshake.

ZeroMQ connects in the background, and reports a failed handshake only to a monitor socket. Two of
its events prove a refusal: `HANDSHAKE_FAILED_AUTH` and `HANDSHAKE_FAILED_PROTOCOL`.

A third, `HANDSHAKE_FAILED_NO_DETAIL`, only says that the connection closed during the handshake.
That happens when a daemon exits, or when a proxy has no backend. It also happens when only one
side uses CURVE: a daemon that reads the client's greeting before it has sent all of its own closes
the connection at once, and the client never sees the mismatch. The race can go the same way on
every reconnection, so counting failures cannot tell the cases apart.

After that event, a probe therefore opens a raw connection and sends only the start of a greeting.
The daemon has nothing to refuse yet, and answers with its whole greeting, which names its security
mechanism. Only a mechanism that differs from the client's counts as a refusal.
"""

import math
import secrets
import struct
import time
from contextlib import suppress

import zmq

#: For this long after it starts, a probe's result may be waited for.
PROBE_WAIT_SECONDS = 0.5

_UNKNOWN_KEY = "the daemon refuses this client's key; add its .key file to daemon.curve.clients"
_MECHANISM_MISMATCH = "the handshake failed; use CURVE on both sides or neither"
#: After these events, ZeroMQ does not reconnect.
_REFUSAL_BY_EVENT: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: _UNKNOWN_KEY,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: _MECHANISM_MISMATCH,
}

#: The signature and the major version that start a ZMTP 3 greeting.
_GREETING_PREFIX = b"\xff" + bytes(8) + b"\x7f\x03"
#: The fields of a greeting that a probe reads: the signature's first and last bytes, the major
#: version, and the mechanism's name, padded with zeros.
_GREETING = struct.Struct("B8xBBx20s")
_PROBE_ROUTING_ID = b"daemon"


class HandshakeMonitor:
    """Reports why a daemon refuses a socket.

    Create it before the socket connects, and close it before the socket closes.

    Args:
        socket: the client's socket.
        probe_endpoint: the TCP endpoint to probe when a handshake fails without a reason. With
            None, such failures are ignored.
    """

    def __init__(self, socket: zmq.Socket[bytes], *, probe_endpoint: str | None = None) -> None:
        self._socket = socket
        self._probe_endpoint = probe_endpoint
        events = sum(_REFUSAL_BY_EVENT)
        if probe_endpoint:
            events |= zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        # The default address contains a file descriptor, which the next socket may reuse.
        address = f"inproc://handshakes-{secrets.token_hex(8)}"
        self._event_socket: zmq.Socket[bytes] = socket.get_monitor_socket(events, address)
        self._probe: _MechanismProbe | None = None

    def read_refusal(self, *, wait: bool = False) -> str:
        """Return the reason for a refusal since the last call, or "" if there was none.

        Args:
            wait: whether to wait for a running probe, until it is `PROBE_WAIT_SECONDS` old.
        """
        refusal = ""
        while not self._event_socket.closed and self._event_socket.poll(0):
            # pyzmq's parser for these events would import asyncio.
            (event,) = struct.unpack_from("=H", self._event_socket.recv_multipart()[0])
            if event in _REFUSAL_BY_EVENT:
                refusal = _REFUSAL_BY_EVENT[event]
            else:
                self._start_probe()
        return refusal or self._read_probe(wait=wait)

    def close(self) -> None:
        """Stop monitoring. Calling it again has no effect."""
        self._stop_probe()
        if not self._event_socket.closed:
            self._socket.disable_monitor()
            self._event_socket.close(linger=0)

    def _start_probe(self) -> None:
        if self._probe is None and self._probe_endpoint:
            # At the process's socket limit, the client continues without a diagnosis.
            with suppress(zmq.ZMQError):
                self._probe = _MechanismProbe(self._socket, self._probe_endpoint)

    def _read_probe(self, *, wait: bool) -> str:
        if self._probe is None:
            return ""
        self._probe.receive_greeting(wait=wait)
        daemon_mechanism = self._probe.mechanism
        if self._probe.is_finished:
            self._stop_probe()
        client_mechanism = b"CURVE" if self._socket.mechanism == zmq.CURVE else b"NULL"
        return "" if daemon_mechanism in (None, client_mechanism) else _MECHANISM_MISMATCH

    def _stop_probe(self) -> None:
        if self._probe is not None:
            self._probe.close()
            self._probe = None


class _MechanismProbe:
    """A raw TCP connection that reads a daemon's greeting in the background."""

    def __init__(self, client_socket: zmq.Socket[bytes], endpoint: str) -> None:
        self._socket: zmq.Socket[bytes] = client_socket.context.socket(zmq.STREAM)
        self._socket.ipv6 = client_socket.ipv6
        # With a routing ID of its own, the socket can queue data before it has connected.
        self._socket.connect_routing_id = _PROBE_ROUTING_ID
        self._socket.connect(endpoint)
        self._socket.send_multipart((_PROBE_ROUTING_ID, _GREETING_PREFIX), zmq.NOBLOCK)
        self._wait_deadline = time.monotonic() + PROBE_WAIT_SECONDS
        self._greeting = b""
        #: A STREAM socket delivers one empty message on connection, and one on disconnection.
        self._notification_count = 0

    @property
    def is_finished(self) -> bool:
        return len(self._greeting) >= _GREETING.size or self._notification_count >= 2

    @property
    def mechanism(self) -> bytes | None:
        """The daemon's security mechanism, or None unless a ZMTP 3 greeting has arrived."""
        if len(self._greeting) < _GREETING.size:
            return None
        first_byte, last_byte, major_version, name = _GREETING.unpack_from(self._greeting)
        is_zmtp = (first_byte, last_byte) == (0xFF, 0x7F) and major_version >= 3
        return name.rstrip(b"\0") if is_zmtp else None

    def receive_greeting(self, *, wait: bool) -> None:
        while not self.is_finished:
            wait_seconds = max(0.0, self._wait_deadline - time.monotonic()) if wait else 0.0
            if not self._socket.poll(math.ceil(1000 * wait_seconds)):
                return
            _, content = self._socket.recv_multipart()
            self._greeting += content
            if not content:
                self._notification_count += 1

    def close(self) -> None:
        self._socket.close(linger=0)
