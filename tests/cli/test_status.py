"""`streamseg status` against a real daemon."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from streamseg import Sender
from streamseg.demo import CLIP
from tests.support.processes import collect_until_type, parse_json_lines, run_streamseg


@pytest.fixture(scope="class")
def exit_codes(start_class_daemon):
    """The exit codes of `status` before and after its daemon is killed."""
    daemon = start_class_daemon("--source", CLIP, "--speed=0.1").wait_for_log("receiving audio")
    healthy_result = run_streamseg("status", "--connect", daemon.endpoint)
    daemon.kill()
    killed_result = run_streamseg("status", "--connect", daemon.endpoint, "--timeout=0.2")
    return SimpleNamespace(healthy=healthy_result.returncode, killed=killed_result.returncode)


class TestExitCode:
    def test_is_0_for_a_healthy_daemon(self, exit_codes):
        assert exit_codes.healthy == 0

    def test_is_3_for_a_killed_daemon(self, exit_codes):
        assert exit_codes.killed == 3


def test_each_open_call_is_listed(ingest_daemon, ingest_subscriber):
    names = ["a", "b", "c", "d"]
    with ExitStack() as senders:
        for name in names:
            senders.enter_context(Sender(ingest_daemon.accept_endpoint, name)).send(bytes(640))
            collect_until_type(ingest_subscriber, "start")
        result = run_streamseg("status", "--connect", ingest_daemon.endpoint, "--json")
    assert [status["stream"] for status in parse_json_lines(result.stdout)] == names
    assert result.returncode == 0
