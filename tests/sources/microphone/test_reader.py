"""A daemon that records through real PortAudio, while its microphone fails and recovers."""

import os
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from streamseg import segment
from streamseg.evaluation.metrics import count_boundaries
from streamseg.events import Gap, Status
from tests.sources.microphone.inputs import has_exited
from tests.support import requirements
from tests.support.microphones import SoundServer, create_file_microphone
from tests.support.paths import create_socket_directory
from tests.support.processes import collect_until, create_daemon_starter, run_streamseg, wait_until

pytestmark = requirements.portaudio


@contextmanager
def create_sound_server():
    with create_socket_directory() as directory:
        server = SoundServer(directory)
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def run_daemon(sound_server):
    """Yield a daemon that records from `sound_server` once it has a subscriber."""
    with create_socket_directory() as directory, create_daemon_starter(directory) as start_daemon:
        yield start_daemon("--wait-for-subscriber", env=sound_server.environment)


def is_running(event):
    return isinstance(event, Status) and event.state == "running"


def is_waiting(event):
    return isinstance(event, Status) and event.state == "waiting"


def is_speech_end(event):
    return event.type == "boundary" and event.tier == "speech" and event.edge == "end"


def compute_origin(status):
    """Return the Unix time of sample 0."""
    return status.wall_time - status.sample / status.sample_rate


def play_sentence(subscriber, sound_server, sentence_path):
    """Play the sentence once the subscriber has no backlog, and return its phone times."""
    collect_until(
        subscriber, lambda event: is_running(event) and event.wall_time > time.time() - 0.3
    )
    played_at = time.time()
    player = sound_server.play(sentence_path)
    events = collect_until(subscriber, is_speech_end)
    player.wait()
    phone_times = [
        event.time for event in events if event.type == "boundary" and event.tier == "phone"
    ]
    return SimpleNamespace(
        played_at=played_at,
        phone_times=np.array(phone_times),
        origin=compute_origin(subscriber.statuses["mic"]),
    )


@pytest.fixture(scope="module")
def expected_phone_times(sentence_path):
    return segment(sentence_path).times("phone")


class RecoveryChecks:
    """Tests of `outcome.playback`, a sentence that was played after the microphone recovered."""

    def test_phones_match_those_of_the_file(self, outcome, expected_phone_times):
        phone_times = outcome.playback.phone_times
        candidate_shifts = (phone_times[:3, None] - expected_phone_times[:3]).ravel()
        scores = [
            count_boundaries(phone_times - shift, expected_phone_times, 0.02).f1
            for shift in candidate_shifts
        ]
        assert max(scores) > 0.8

    def test_phones_have_the_wall_time_of_the_playback(self, outcome, expected_phone_times):
        playback = outcome.playback
        started_at = playback.origin + playback.phone_times[0] - expected_phone_times[0]
        assert started_at == pytest.approx(playback.played_at + 0.3, abs=0.6)


@requirements.require_program("pulseaudio")
class TestOutage(RecoveryChecks):
    @pytest.fixture(
        scope="class",
        params=[("kill", "start"), ("suspend", "resume"), ("remove_device", "add_device")],
        ids=["killed", "frozen", "unplugged"],
    )
    @classmethod
    def outcome(cls, request, sentence_path):
        fail_method, recover_method = request.param
        outcome = SimpleNamespace()
        with create_sound_server() as server:
            server.start()
            with run_daemon(server) as daemon, daemon.subscribe() as subscriber:
                outcome.status_before = collect_until(
                    subscriber, lambda event: is_running(event) and event.sample > 20_000
                )[-1]
                getattr(server, fail_method)()
                events = collect_until(subscriber, is_waiting)
                outcome.status_command = run_streamseg("status", "--connect", daemon.endpoint)
                getattr(server, recover_method)()
                events += collect_until(subscriber, is_running)
                outcome.playback = play_sentence(subscriber, server, sentence_path)
                outcome.log = daemon.log
        outcome.gaps = [event for event in events if isinstance(event, Gap)]
        outcome.status_after = events[-1]
        return outcome

    def test_status_command_fails_during_the_outage(self, outcome):
        assert outcome.status_command.returncode == 1

    def test_gaps_are_contiguous(self, outcome):
        assert [gap.start for gap in outcome.gaps[1:]] == [gap.end for gap in outcome.gaps[:-1]]

    def test_gaps_add_up_to_the_lost_samples(self, outcome):
        assert outcome.gaps[-1].end - outcome.gaps[0].start == outcome.status_after.lost_samples > 0

    def test_run_continues(self, outcome):
        assert outcome.status_after.run == outcome.status_before.run

    def test_time_origin_is_preserved(self, outcome):
        expected = compute_origin(outcome.status_before)
        assert outcome.playback.origin == pytest.approx(expected, abs=0.2)

    def test_retry_is_logged(self, outcome):
        assert "trying again" in outcome.log


@requirements.require_program("pulseaudio")
class TestMicrophoneAbsentAtStartup(RecoveryChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def outcome(cls, sentence_path):
        """The sound server starts after the daemon, and is frozen when the daemon gets SIGTERM."""
        outcome = SimpleNamespace()
        with (
            create_sound_server() as server,
            run_daemon(server) as daemon,
            daemon.subscribe() as subscriber,
        ):
            collect_until(
                subscriber, lambda event: is_waiting(event) and "no default input" in event.detail
            )
            server.start()
            outcome.first_gap = collect_until(subscriber, lambda event: event.type == "gap")[-1]
            outcome.playback = play_sentence(subscriber, server, sentence_path)
            outcome.devices_command = run_streamseg("devices", env=server.environment)

            server.suspend()
            outcome.children = psutil.Process(daemon.process.pid).children()
            daemon.process.terminate()
            outcome.exit_code = daemon.process.wait(2)
            collect_until(subscriber, lambda event: event.type == "end")
            # The server must stay frozen during the tests: killing it would end the child too.
            yield outcome

    def test_first_gap_starts_at_sample_zero(self, outcome):
        assert outcome.first_gap.start == 0

    def test_devices_command_lists_the_new_input(self, outcome):
        assert "default" in outcome.devices_command.stdout

    def test_sigterm_exits_with_zero_despite_a_frozen_server(self, outcome):
        assert outcome.exit_code == 0

    def test_sigterm_ends_the_child_despite_a_frozen_server(self, outcome):
        assert outcome.children
        wait_until(lambda: all(map(has_exited, outcome.children)))


def test_microphone_selected_by_partial_name_is_recorded_bit_exactly(
    start_daemon, socket_directory, sentence_path
):
    fifo_path = socket_directory / "pcm"
    os.mkfifo(fifo_path)
    fifo_descriptor = os.open(fifo_path, os.O_RDWR)
    arguments = ["--source=mic:filem", "--rate=16000", "--audio", "--wait-for-subscriber"]
    daemon = start_daemon(*arguments, env=create_file_microphone(socket_directory, fifo_path))
    pcm = sentence_path.read_bytes()[44:][16_000:48_000]
    os.write(fifo_descriptor, pcm + bytes(32_000))
    with daemon.subscribe(audio=True) as subscriber:
        events = collect_until(
            subscriber, lambda event: event.type == "heartbeat" and event.sample > 17_000
        )
    os.close(fifo_descriptor)
    assert pcm[2000:] in b"".join(event.pcm for event in events if event.type == "audio")
