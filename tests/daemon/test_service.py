"""The daemon's life cycle with sources of its own, as a process on real sockets."""

import asyncio
import os
import signal
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from streamseg import segment
from streamseg.demo import CLIP
from streamseg.events import DEFAULT_TIERS, BoundaryEvent, Heartbeat
from streamseg.pcm import encode_samples
from tests.support.processes import (
    FAULTY_STREAMSEG_COMMAND,
    STREAMSEG_COMMAND,
    UNPACED_OPTIONS,
    assert_refused,
    collect_until,
    collect_until_type,
    get_boundary_keys,
    run_streamseg,
)


@pytest.fixture(scope="class", params=[0, 8], ids=["unpaced", "paced"])
def file_run(request, start_class_daemon):
    """The events and exit code of a daemon that plays the demo clip."""
    speed_option = f"--speed={request.param}"
    daemon = start_class_daemon("--source", CLIP, speed_option, "--wait-for-subscriber")
    with daemon.subscribe() as subscriber:
        events = list(subscriber)
    return SimpleNamespace(events=events, exit_code=daemon.wait())


class TestFileSource:
    def test_boundaries_match_segment(self, file_run, demo_segmentation):
        assert get_boundary_keys(file_run.events) == get_boundary_keys(demo_segmentation.boundaries)

    def test_boundaries_lie_between_start_and_end(self, file_run):
        types = [event.type for event in file_run.events if event.type != "heartbeat"]
        assert types[0] == "start"
        assert set(types[1:-1]) == {"boundary"}
        assert file_run.events[-1].type == "end"

    def test_no_boundary_precedes_a_published_watermark(self, file_run):
        watermarks = dict.fromkeys(DEFAULT_TIERS, 0)
        for event in file_run.events:
            if isinstance(event, Heartbeat):
                watermarks = event.watermarks
            elif isinstance(event, BoundaryEvent):
                assert event.sample >= watermarks[event.tier]

    def test_daemon_exits_successfully_at_end_of_file(self, file_run):
        assert file_run.exit_code == 0


@pytest.fixture(scope="class")
def multi_source_run(start_class_daemon, class_socket_directory, demo_samples):
    """The outcome of two channels of one file, and a missing file, for an asyncio subscriber."""
    stereo_samples = np.column_stack([demo_samples, demo_samples[::-1]])
    soundfile.write(class_socket_directory / "stereo.wav", stereo_samples, 16_000)
    # One name is a prefix of another, which topics must not confuse.
    config_text = """[sources]
    channel = {input = "stereo.wav", channel = 1, preset = "low-latency"}
    channel2 = {input = "stereo.wav", channel = 2}
    missing = {input = "missing.wav"}"""
    daemon = start_class_daemon(*UNPACED_OPTIONS, config_text=config_text)

    async def receive_events():
        async with daemon.subscribe() as subscriber:
            return [event async for event in subscriber], subscriber.statuses

    events, statuses = asyncio.run(receive_events())
    return SimpleNamespace(events=events, statuses=statuses, exit_code=daemon.wait())


class TestSeveralSources:
    def test_source_uses_its_own_preset(self, multi_source_run, demo_samples):
        expected = segment(demo_samples, 16_000, preset="low-latency").boundaries
        assert get_boundary_keys(multi_source_run.events, "channel") == get_boundary_keys(expected)

    def test_source_reads_its_own_channel(self, multi_source_run, demo_samples):
        expected = segment(demo_samples[::-1], 16_000).boundaries
        assert get_boundary_keys(multi_source_run.events, "channel2") == get_boundary_keys(expected)

    def test_failed_source_reports_its_error(self, multi_source_run):
        assert "missing.wav: No such file" in multi_source_run.statuses["missing"].detail

    def test_one_failed_source_makes_exit_code_1(self, multi_source_run):
        assert multi_source_run.exit_code == 1


def test_worker_exception_fails_only_its_own_stream(
    start_daemon, socket_directory, demo_samples, demo_segmentation
):
    faulty_path = socket_directory / "faulty.wav"
    soundfile.write(faulty_path, demo_samples, 11_025)
    options = ["--source", CLIP, "--source", faulty_path, "--speed=10", "--wait-for-subscriber"]
    daemon = start_daemon(*options, command=FAULTY_STREAMSEG_COMMAND)
    with daemon.subscribe() as subscriber:
        keys = get_boundary_keys(subscriber, "demo")
    assert keys == get_boundary_keys(demo_segmentation.boundaries)
    assert "injected fault" in subscriber.statuses["faulty"].detail
    assert daemon.wait() == 1


def test_missing_file_ends_daemon_without_waiting_for_subscriber(socket_directory):
    publish_option = f"--publish=ipc://{socket_directory}/events.sock"
    result = run_streamseg("serve", "--source=missing.wav", publish_option, *UNPACED_OPTIONS)
    assert_refused(result, "missing.wav")


def test_journal_lines_have_priority_prefix(socket_directory):
    log_path = socket_directory / "log"
    publish_option = f"--publish=ipc://{socket_directory}/events.sock"
    command = [*STREAMSEG_COMMAND, "serve", "--source=missing.wav", publish_option]
    with log_path.open("w") as log_file:
        file_status = log_path.stat()
        environment = {**os.environ, "JOURNAL_STREAM": f"{file_status.st_dev}:{file_status.st_ino}"}
        subprocess.run(command, stderr=log_file, env=environment, check=False)
    assert log_path.read_text().startswith("<3>missing: ")


def test_sigterm_flushes_stream_that_is_blocked_on_a_pipe(start_daemon, demo_samples):
    samples = demo_samples[:20_000]
    options = ["--source=-", "--rate=16000", "--wait-for-subscriber"]
    daemon = start_daemon(*options, stdin=subprocess.PIPE)
    with daemon.subscribe() as subscriber:
        daemon.process.stdin.write(encode_samples(samples, "s16le"))
        daemon.process.stdin.flush()
        events = collect_until(
            subscriber, lambda event: event.type == "heartbeat" and event.sample == len(samples)
        )
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(2) == 0
        events += collect_until_type(subscriber, "end")
    assert events[-1].state == "stopped"
    assert get_boundary_keys(events) == get_boundary_keys(segment(samples, 16_000).boundaries)
