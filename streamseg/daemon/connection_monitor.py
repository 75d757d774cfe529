"""Tracks the kernel sockets of subscribers, which ZeroMQ's API does not expose.

A ZeroMQ socket cannot report how many peers it has, which of them have messages queued, or
whether they have read the last message. Its monitor events do carry each connection's file
descriptor, and the kernel can answer those questions about a descriptor.
"""

import math
import select
import socket
import struct
import time
from contextlib import suppress

import zmq

from streamseg.daemon.access import log_refusal

#: The first frame of a monitor event: its type, and its value. pyzmq has a parser for it, but
#: importing that loads asyncio and OpenSSL.
_MONITOR_EVENT = struct.Struct("=hi")
_READ_SIZE_BYTES = 4096


class ConnectionMonitor:
    """The connections that a ZeroMQ socket has accepted. Not thread-safe.

    Attributes:
        multiple_connections_since: the monotonic time since which there has been more than one
            connection; infinite while there is at most one.
    """

    def __init__(self, monitored_socket: zmq.Socket[bytes]) -> None:
        self.multiple_connections_since = math.inf
        self._monitored_socket = monitored_socket
        self._monitor_socket = monitored_socket.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        )
        self._descriptors: set[int] = set()

    def process_events(self) -> None:
        """Apply the pending connect and disconnect events, and log failed handshakes."""
        while self._monitor_socket.poll(0):
            event, descriptor = _MONITOR_EVENT.unpack(self._monitor_socket.recv_multipart()[0])
            if event == zmq.EVENT_ACCEPTED:
                self._descriptors.add(descriptor)
            elif event == zmq.EVENT_DISCONNECTED:
                self._descriptors.discard(descriptor)
            else:
                log_refusal("its CURVE settings differ from this daemon's; check its server key")
        if len(self._descriptors) <= 1:
            self.multiple_connections_since = math.inf
        elif self.multiple_connections_since == math.inf:
            self.multiple_connections_since = time.monotonic()

    def find_backlogged_descriptors(self) -> set[int]:
        """Return the descriptors whose kernel send buffer is full.

        ZeroMQ keeps that buffer full for as long as it has messages queued for the connection.
        """
        poller = select.poll()
        for descriptor in self._descriptors:
            poller.register(descriptor, select.POLLOUT)
        writable_descriptors = {descriptor for descriptor, _ in poller.poll(0)}
        return self._descriptors - writable_descriptors

    def detach_connections(self) -> list[socket.socket]:
        """Stop monitoring, and return duplicates that stay open after ZeroMQ closes its sockets."""
        self.process_events()
        self._monitored_socket.disable_monitor()
        self._monitor_socket.close(linger=0)
        duplicates = []
        for descriptor in self._descriptors:
            with suppress(OSError):
                duplicates.append(socket.socket(fileno=socket.dup(descriptor)))
        return duplicates


def close_gracefully(connections: list[socket.socket]) -> None:
    """Half-close `connections`, and block until each peer has read to EOF and disconnected.

    If this side closed first, a libzmq peer with a full queue would discard its unread data.
    """
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
    for connection in connections:
        with connection, suppress(OSError):
            connection.setblocking(True)
            while connection.recv(_READ_SIZE_BYTES):
                pass
