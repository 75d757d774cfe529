"""Fixtures of the URL tests."""

import pytest

from tests.support.servers import ClockServer


def _serve_on_loopback():
    with ClockServer() as server:
        yield server
        server.state = "down"
        server.shutdown()


@pytest.fixture
def server():
    yield from _serve_on_loopback()


@pytest.fixture(scope="class")
def shared_server():
    yield from _serve_on_loopback()
