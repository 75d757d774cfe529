"""The subscriber against in-process publishers, which send exactly what each test specifies."""

import subprocess
import sys

import pytest
import zmq

from streamseg import DaemonLostError, Subscriber
from streamseg.errors import EndpointError
from streamseg.protocol.events import encode_message
from tests.protocol.messages import build_status
from tests.support.processes import TIMEOUT_SECONDS

#: The last subscription that a subscriber sends, as an XPUB socket receives it.
IDLE_SUBSCRIPTION = b"\x01status//"


class FakePublisher:
    """An XPUB socket whose first `send` waits for a subscriber."""

    def __init__(self, context, endpoint):
        self.endpoint = endpoint
        self._has_subscriber = False
        self._socket = context.socket(zmq.XPUB)
        self._socket.rcvtimeo = 1000 * TIMEOUT_SECONDS
        self._socket.bind(endpoint)

    def send(self, *messages):
        while not self._has_subscriber:
            self._has_subscriber = self._socket.recv() == IDLE_SUBSCRIPTION
        for message in messages:
            self._socket.send_multipart(encode_message(message))


@pytest.fixture
def publishers(socket_directory):
    with zmq.Context() as context:
        yield [FakePublisher(context, f"ipc://{socket_directory}/{index}") for index in range(2)]
        context.destroy(linger=0)


def test_repeated_end_on_one_endpoint_does_not_finish_another(publishers):
    restarting, steady = publishers
    with Subscriber([restarting.endpoint, steady.endpoint], status=True) as events:
        for publisher, status in [
            (steady, build_status("other", "b", "running")),
            (restarting, build_status("first", "a", "ended")),
            (restarting, build_status("second", "a", "ended")),
            (restarting, build_status("third", "a", "running")),
            (steady, build_status("other", "b", "ended")),
            (restarting, build_status("third", "a", "ended")),
        ]:
            publisher.send(status)
            assert next(events) == status
        assert list(events) == []


def test_iteration_continues_until_every_daemon_behind_a_proxy_has_ended(publishers):
    proxy, _ = publishers
    statuses = [
        build_status("b", "b", "running"),
        build_status("a", "a", "running"),
        build_status("b", "b", "running"),
        build_status("b", "b", "ended"),
        build_status("a", "a", "ended"),
    ]
    with Subscriber(proxy.endpoint, status=True) as events:
        proxy.send(*statuses)
        assert list(events) == statuses


def test_timeout_names_the_endpoint_that_never_sent_a_message(publishers):
    active, inactive = publishers
    with Subscriber([active.endpoint, inactive.endpoint], timeout=0.3) as events:
        active.send(build_status(state="ended"))
        with pytest.raises(DaemonLostError, match=inactive.endpoint):
            list(events)


def test_missing_tier_is_reported_only_after_the_status_of_every_stream(publishers):
    publisher, _ = publishers
    tiers = ["word", "phone"]
    with Subscriber(publisher.endpoint, tiers, status=True, timeout=TIMEOUT_SECONDS) as events:
        publisher.send(
            build_status(stream="a", streams=2, tiers=["speech"]),
            build_status(stream="b", streams=2, tiers=["word"]),
        )
        assert next(events).stream == "a"
        with pytest.raises(EndpointError, match="no phone tier"):
            next(events)


def test_importing_the_clients_loads_no_heavy_module():
    code = "import sys; from streamseg import Sender, Subscriber; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert set(output.split()) & {"asyncio", "msgpack", "numpy"} == set()
