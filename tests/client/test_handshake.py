"""A sender distinguishes a CURVE mismatch from a connection that merely closes."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest
import zmq
import zmq.auth

from streamseg import DaemonLostError, RefusedError, Sender
from streamseg.protocol import ingest
from tests.support.processes import TIMEOUT_SECONDS, wait_until

SIGNATURE = b"\xff" + bytes(8) + b"\x7f"
RACE_REPETITIONS = 50


def build_greeting(mechanism):
    return SIGNATURE + b"\3\1" + mechanism.ljust(52, b"\0")


class DroppingServer:
    """A TCP server that closes every ZeroMQ connection during the handshake.

    A ZeroMQ client starts with only its signature. A client that also sends its version receives
    `greeting` first. This reproduces, every time, a daemon that closes first in the race.
    """

    def __init__(self, greeting):
        self.dropped_count = 0
        self._greeting = greeting
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve_connections)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _serve_connections(self):
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with connection, suppress(ConnectionError):
                if len(connection.recv(64)) > len(SIGNATURE):
                    connection.sendall(self._greeting)
                else:
                    self.dropped_count += 1


@contextmanager
def bind_router(endpoint="tcp://127.0.0.1:*", *, curve=False):
    """Bind the kind of socket on which a daemon accepts calls."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger = 0
        router.rcvtimeo = 1000 * TIMEOUT_SECONDS
        if curve:
            router.curve_publickey, router.curve_secretkey = zmq.curve_keypair()
            router.curve_server = True
        router.bind(endpoint)
        yield router


def send_until_refused(sender):
    """Send keep-alives without pausing for replies, as a real-time sender does."""
    wait_until(lambda: sender.send(b""))


def test_sender_without_keys_is_always_refused_by_a_curve_socket():
    with bind_router(curve=True) as router:
        for _ in range(RACE_REPETITIONS):
            sender = Sender(router.last_endpoint.decode(), "call", timeout=TIMEOUT_SECONDS)
            with pytest.raises(RefusedError, match="CURVE"), sender:
                send_until_refused(sender)


def test_send_is_refused_when_a_curve_daemon_closes_first():
    with DroppingServer(build_greeting(b"CURVE")) as server:
        sender = Sender(server.endpoint, "call", timeout=TIMEOUT_SECONDS)
        with pytest.raises(RefusedError, match="CURVE"), sender:
            send_until_refused(sender)


def test_close_is_refused_when_its_timeout_is_shorter_than_the_retry_interval():
    with DroppingServer(build_greeting(b"CURVE")) as server:
        sender = Sender(server.endpoint, "call", timeout=0.3)
        with pytest.raises(RefusedError, match="CURVE"), sender:
            sender.send(bytes(640))


def test_sender_with_keys_is_refused_when_a_daemon_without_curve_closes_first(tmp_path):
    public_path, secret_path = zmq.auth.create_certificates(tmp_path, "key")
    with DroppingServer(build_greeting(b"NULL")) as server:
        keys = {"server_key": public_path, "secret_key": secret_path}
        sender = Sender(server.endpoint, "call", timeout=TIMEOUT_SECONDS, **keys)
        with pytest.raises(RefusedError, match="CURVE"), sender:
            send_until_refused(sender)


@pytest.mark.parametrize(
    "greeting",
    [b"", build_greeting(b"NULL"), build_greeting(b"CURVE")[:14], b"x" * 64],
    ids=["no greeting", "same mechanism", "truncated greeting", "other protocol"],
)
def test_dropped_connection_is_a_timeout_and_not_a_refusal(greeting):
    with DroppingServer(greeting) as server:
        sender = Sender(server.endpoint, "call", timeout=0.1)
        wait_until(lambda: server.dropped_count >= 2)
        with pytest.raises(DaemonLostError, match=server.endpoint), sender:
            sender.send(bytes(640))


def test_call_survives_a_daemon_that_restarts_during_the_handshake():
    with DroppingServer(b"") as server:
        sender = Sender(server.endpoint, "call", timeout=TIMEOUT_SECONDS)
        wait_until(lambda: server.dropped_count >= 2)
    with bind_router(server.endpoint) as router, sender:
        sender.send(b"\1\2")
        peer, body = router.recv_multipart()
        sender.send(b"")
        router.send_multipart([peer, ingest.encode_reply("closed")])
    assert ingest.decode_request(body)[1:] == (0, b"\1\2")
