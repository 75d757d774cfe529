"""Stalls of a source's input, and of its worker."""

import os
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from streamseg import segment
from streamseg.events import Heartbeat
from streamseg.pcm import encode_samples
from tests.daemon.notify_socket import NotifySocket
from tests.support import requirements
from tests.support.microphones import SoundServer
from tests.support.processes import (
    FAULTY_STREAMSEG_COMMAND,
    collect_until,
    collect_until_type,
    get_boundary_keys,
    run_streamseg,
)

#: The middle of the demo clip's first sentence.
STALL_SAMPLE = 20_000


def is_speech_end(event):
    return event.type == "boundary" and event.tier == "speech" and event.edge == "end"


@pytest.fixture(scope="class")
def stalled_pipes(start_class_daemon, class_socket_directory, demo_samples):
    """Observations of two pipes that stall at `STALL_SAMPLE`; one resumes once that is reported."""
    resumed_path = class_socket_directory / "resumed"
    abandoned_path = class_socket_directory / "abandoned"
    os.mkfifo(resumed_path)
    os.mkfifo(abandoned_path)
    sources = ["--source", resumed_path, "--source", abandoned_path]
    daemon = start_class_daemon(*sources, "--rate=16000", "--audio", "--wait-for-subscriber")
    with (
        resumed_path.open("wb", buffering=0) as resumed_pipe,
        abandoned_path.open("wb", buffering=0) as abandoned_pipe,
        daemon.subscribe(streams=["resumed"], audio=True) as resumed_subscriber,
        daemon.subscribe(streams=["abandoned"]) as abandoned_subscriber,
    ):
        for pipe in (resumed_pipe, abandoned_pipe):
            pipe.write(encode_samples(demo_samples[:STALL_SAMPLE], "s16le"))

        def resume_after_stall_report():
            with daemon.subscribe(streams=["resumed"]) as subscriber, resumed_pipe:
                collect_until(subscriber, lambda event: "no audio" in getattr(event, "detail", ""))
                resumed_pipe.write(encode_samples(demo_samples[STALL_SAMPLE:], "s16le"))

        threading.Thread(target=resume_after_stall_report).start()
        return SimpleNamespace(
            resumed_utterances=list(resumed_subscriber.utterances()),
            abandoned_events=collect_until(abandoned_subscriber, is_speech_end),
            abandoned_status=abandoned_subscriber.statuses["abandoned"],
        )


class TestStalledPipe:
    def test_short_stall_changes_no_utterance(self, stalled_pipes, demo_segmentation):
        intervals = [[chunk.start, chunk.end] for chunk in stalled_pipes.resumed_utterances]
        assert intervals == demo_segmentation.intervals("speech").tolist()

    def test_long_stall_closes_open_units(self, stalled_pipes, demo_samples):
        expected = segment(demo_samples[:STALL_SAMPLE], 16_000).boundaries
        assert get_boundary_keys(stalled_pipes.abandoned_events) == get_boundary_keys(expected)

    def test_state_is_waiting(self, stalled_pipes):
        assert stalled_pipes.abandoned_status.state == "waiting"


@pytest.fixture(scope="class")
def stalled_worker(start_class_daemon, class_socket_directory):
    """Observations of a microphone's worker that stalls for longer than `daemon.buffer`."""
    observed = SimpleNamespace()
    stall_path = class_socket_directory / "stall"
    with ExitStack() as stack:
        sound_server = SoundServer(class_socket_directory)
        stack.callback(sound_server.kill)
        sound_server.start()
        systemd = stack.enter_context(NotifySocket(class_socket_directory, watchdog_seconds=0.4))
        daemon = start_class_daemon(
            config_text="daemon.buffer = 0.5",
            command=FAULTY_STREAMSEG_COMMAND,
            env={**sound_server.environment, **systemd.environment, "STALL_FILE": str(stall_path)},
        )
        for prefix in ("READY=1", "STATUS=1 running", "WATCHDOG=1"):
            systemd.wait_for_notification(prefix)
        subscriber = stack.enter_context(daemon.subscribe())

        stall_path.touch()
        observed.stalled_status = collect_until(
            subscriber, lambda event: isinstance(event, Heartbeat) and event.lag > 1.2
        )[-1]
        # These were queued before the stall was detected.
        observed.notifications_before = list(systemd.receive_notifications(0.1))
        observed.notifications_during = list(systemd.receive_notifications(0.6))
        observed.status_result = run_streamseg("status", "--connect", daemon.endpoint)

        stall_path.unlink()
        observed.gap = collect_until_type(subscriber, "gap")[-1]
        observed.recovered_status = collect_until(
            subscriber, lambda event: isinstance(event, Heartbeat) and event.lag < 0.2
        )[-1]
        observed.notifications_after = list(systemd.receive_notifications(0.3))
    return observed


@requirements.portaudio
@requirements.require_program("pulseaudio")
class TestStalledWorker:
    def test_watchdog_pings_stop_only_during_stall(self, stalled_worker):
        assert "WATCHDOG=1" in stalled_worker.notifications_before
        assert "WATCHDOG=1" not in stalled_worker.notifications_during
        assert "WATCHDOG=1" in stalled_worker.notifications_after

    def test_status_command_reports_lag(self, stalled_worker):
        assert "worker's lag" in stalled_worker.status_result.stdout

    def test_queue_overflow_is_reported_as_gap(self, stalled_worker):
        gap = stalled_worker.gap
        status = stalled_worker.recovered_status
        assert "overflow" in gap.reason
        assert gap.end - gap.start == status.lost_samples
        assert status.lost_samples > status.sample_rate

    def test_sample_count_follows_wall_time_across_gap(self, stalled_worker):
        before = stalled_worker.stalled_status
        after = stalled_worker.recovered_status
        stream_seconds = (after.sample - before.sample) / after.sample_rate
        assert stream_seconds == pytest.approx(after.wall_time - before.wall_time, abs=0.2)
