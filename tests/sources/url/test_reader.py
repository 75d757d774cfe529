"""Sample indices across outages and packet loss, against real servers on loopback."""

from types import SimpleNamespace

import pytest

from streamseg.sources.url import connection, reader
from tests.sources.recordings import start_reader
from tests.support.processes import collect_until
from tests.support.servers import PACKET_SAMPLES, PASSWORD, SAMPLE_RATE, TICK_SECONDS


def measure_clock_offset(block):
    """Return the server's time, which the samples encode, minus the block's, in seconds."""
    return block.samples[0] * 32768 * TICK_SECONDS - block.start_sample / block.sample_rate


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
@pytest.mark.parametrize(("server_state", "failure_count"), [("down", 3), ("frozen", 1)])
def test_outage_becomes_a_gap_of_its_true_duration(
    server, monkeypatch, scheme, server_state, failure_count
):
    monkeypatch.setattr(connection, "READ_TIMEOUT_SECONDS", 1.0)
    _, blocks = start_reader(server.build_url(scheme))
    block_before = collect_until(blocks, lambda block: block.end_sample > SAMPLE_RATE / 2)[-1]
    server.state = server_state
    for _ in range(failure_count):
        outage_block = collect_until(blocks, lambda block: not len(block.samples))[-1]
    server.state = "up"
    block_after = collect_until(blocks, lambda block: len(block.samples))[-1]

    assert outage_block.gap_reason
    assert block_after.gap_reason
    assert block_after.start_sample > outage_block.start_sample + SAMPLE_RATE / 2
    expected_offset = measure_clock_offset(block_before)
    assert measure_clock_offset(block_after) == pytest.approx(expected_offset, abs=0.3)


def test_position_advances_during_a_long_outage(server, monkeypatch):
    monkeypatch.setattr(reader, "RECOVERABLE_SECONDS", 0.1)
    _, blocks = start_reader(server.build_url("rtsp"))
    next(blocks)
    server.state = "down"
    first_block = collect_until(blocks, lambda block: block.gap_reason)[-1]
    later_block = collect_until(
        blocks, lambda block: block.start_sample > first_block.start_sample
    )[-1]
    assert not len(later_block.samples)


def test_lost_packets_become_a_gap_of_their_exact_length(server):
    server.skipped_packets = range(20, 30)
    _, blocks = start_reader(server.build_url("rtsp"))
    received = collect_until(blocks, lambda block: block.gap_reason)
    assert (
        received[-1].start_sample - received[-2].end_sample
        == len(server.skipped_packets) * PACKET_SAMPLES
    )
    expected = measure_clock_offset(received[0])
    assert measure_clock_offset(received[-1]) == pytest.approx(expected, abs=1e-4)


class TestDaemonTerminatedWhileServerIsFrozen:
    @pytest.fixture(scope="class")
    @classmethod
    def outcome(cls, shared_server, start_class_daemon):
        """A daemon waits through an outage, reports the gap, and then receives SIGTERM."""
        daemon = start_class_daemon(
            "--source", shared_server.build_url("rtsp"), "--wait-for-subscriber"
        )
        with daemon.subscribe() as subscriber:
            events = collect_until(subscriber, lambda event: event.type == "start")
            shared_server.state = "down"
            events += collect_until(
                subscriber, lambda event: getattr(event, "state", "") == "waiting"
            )
            shared_server.state = "up"
            events += collect_until(subscriber, lambda event: event.type == "gap")
            shared_server.state = "frozen"
            daemon.process.terminate()
            events += collect_until(subscriber, lambda event: event.type == "end")
        return SimpleNamespace(events=events, exit_code=daemon.wait(), log=daemon.log)

    def test_stream_ends_as_stopped(self, outcome):
        assert outcome.events[-1].state == "stopped"

    def test_exit_code_is_zero(self, outcome):
        assert outcome.exit_code == 0

    def test_password_is_in_no_event_or_log_line(self, outcome):
        assert PASSWORD not in outcome.log + repr(outcome.events)
