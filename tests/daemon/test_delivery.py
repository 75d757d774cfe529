"""A subscriber receives every event and `end`, or else the count of the events that it missed."""

import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
import soundfile
import zmq

from streamseg import Subscriber, segment
from streamseg.demo import CLIP
from streamseg.events import DEFAULT_TIERS, Audio, BoundaryEvent
from tests.support.processes import TIMEOUT_SECONDS, UNPACED_OPTIONS, get_boundary_keys, wait_until

DRAINING_LOG = "waiting for subscribers"


@contextmanager
def connect_raw_subscriber(endpoint, topics=("boundary/", "audio/")):
    """Yield a plain SUB socket, with a queue so short that it is full whenever it is not read."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.rcvhwm = 2
        socket.rcvtimeo = 1000 * TIMEOUT_SECONDS
        socket.linger = 0
        for topic in (*topics, "status/"):
            socket.subscribe(topic)
        socket.connect(endpoint)
        yield socket


def receive_until_end(socket):
    """Return a raw subscriber's decoded messages, up to and including `end`."""
    messages = []
    while not messages or messages[-1]["type"] != "end":
        _, body = socket.recv_multipart()
        messages.append(msgpack.unpackb(body))
    return messages


def get_raw_boundary_keys(messages):
    return [
        (message["tier"], message["edge"], message["sample"])
        for message in messages
        if message["type"] == "boundary"
    ]


def probe_status(endpoint):
    with Subscriber(endpoint, [], status=True, timeout=TIMEOUT_SECONDS) as subscriber:
        return next(subscriber)


@pytest.fixture(scope="module")
def recording(demo_samples, tmp_path_factory):
    """A file whose audio messages exceed the kernel's socket buffers, and its boundary keys."""
    path = tmp_path_factory.mktemp("audio") / "recording.wav"
    soundfile.write(path, np.tile(demo_samples, 5), 16_000)
    return SimpleNamespace(path=path, boundary_keys=get_boundary_keys(segment(path).boundaries))


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_exit_waits_for_messages_in_kernel_buffer(
    start_daemon, socket_directory, demo_segmentation, transport
):
    endpoint = f"ipc://{socket_directory}/s" if transport == "ipc" else "tcp://127.0.0.1:*"
    options = ["--source", CLIP, "--speed=10", "--wait-for-subscriber"]
    daemon = start_daemon(*options, endpoint=endpoint).wait_for_log("ready")
    bound_endpoint = daemon.log.split()[-1]
    # The speech tier has so few messages that they all leave the daemon's own queue.
    with connect_raw_subscriber(bound_endpoint, ["boundary/speech/"]) as socket:
        daemon.wait_for_log(DRAINING_LOG)
        keys = get_raw_boundary_keys(receive_until_end(socket))
        assert daemon.wait() == 0
    expected = [boundary for boundary in demo_segmentation.boundaries if boundary.tier == "speech"]
    assert keys == get_boundary_keys(expected)


@pytest.mark.parametrize("source_type", ["pipe", "paced-file"])
def test_backpressured_source_reports_cause_and_loses_nothing(start_daemon, recording, source_type):
    source = "-" if source_type == "pipe" else recording.path
    options = ["--source", source, "--audio", "--speed=50", "--wait-for-subscriber"]
    with subprocess.Popen(["cat", recording.path], stdout=subprocess.PIPE) as cat:
        daemon = start_daemon(*options, config_text="daemon.queue = 10", stdin=cat.stdout)
        cat.stdout.close()
        with connect_raw_subscriber(daemon.endpoint) as socket:
            wait_until(lambda: "not reading" in probe_status(daemon.endpoint).detail)
            messages = receive_until_end(socket)
    assert get_raw_boundary_keys(messages) == recording.boundary_keys
    expected_pcm, _ = soundfile.read(recording.path, dtype="int16")
    assert b"".join(message.get("pcm", b"") for message in messages) == expected_pcm.tobytes()
    assert daemon.wait() == 0


def test_subscriber_with_dropped_messages_receives_end_with_counts(start_daemon, recording):
    options = ["--source", recording.path, "--audio", *UNPACED_OPTIONS]
    daemon = start_daemon(*options, config_text="daemon.queue = 50")
    with connect_raw_subscriber(daemon.endpoint) as stalled_socket:
        daemon.wait_for_log("receiving audio")
        with daemon.subscribe() as healthy_subscriber:
            list(healthy_subscriber)
        daemon.wait_for_log(DRAINING_LOG)
        messages = receive_until_end(stalled_socket)
    sent_count = sum(messages[-1]["sent"][tier] for tier in DEFAULT_TIERS)
    assert sent_count == len(recording.boundary_keys)
    assert len(get_raw_boundary_keys(messages)) < sent_count
    assert daemon.wait() == 0


@pytest.fixture(scope="class")
def interrupted_drain(start_class_daemon, recording):
    """Observations of a daemon that gets SIGTERM while a subscriber has a backlog."""
    daemon = start_class_daemon("--source", recording.path, "--audio", *UNPACED_OPTIONS)
    with connect_raw_subscriber(daemon.endpoint):
        daemon.wait_for_log(DRAINING_LOG)
        status = probe_status(daemon.endpoint)
        daemon.process.send_signal(signal.SIGTERM)
        return SimpleNamespace(status=status, exit_code=daemon.wait())


class TestDraining:
    def test_probe_is_answered(self, interrupted_drain):
        assert interrupted_drain.status.state == "ended"

    def test_sigterm_ends_the_wait(self, interrupted_drain):
        assert interrupted_drain.exit_code == 0


@pytest.fixture(scope="class")
def events_with_audio(start_class_daemon, class_socket_directory, demo_samples):
    """The events of the demo clip at 48 kHz, audio included."""
    path = class_socket_directory / "48k.wav"
    soundfile.write(path, demo_samples.repeat(3), 48_000)
    daemon = start_class_daemon("--source", path, "--audio", *UNPACED_OPTIONS)
    with daemon.subscribe(audio=True) as subscriber:
        return list(subscriber)


class TestAudioMessages:
    def test_size_is_bounded(self, events_with_audio):
        sizes = [len(event.pcm) for event in events_with_audio if isinstance(event, Audio)]
        assert max(sizes) <= 4096

    def test_audio_is_contiguous_and_complete(self, events_with_audio, demo_samples):
        sample_count = 0
        for event in events_with_audio:
            if isinstance(event, Audio):
                assert event.sample == sample_count
                sample_count += len(event.samples)
        assert sample_count == 3 * len(demo_samples)

    def test_boundaries_are_interleaved_within_their_latency(self, events_with_audio):
        latency_seconds = events_with_audio[-1].latency
        sample_count = 0
        for event in events_with_audio:
            if isinstance(event, Audio):
                sample_count += len(event.samples)
            elif isinstance(event, BoundaryEvent):
                min_sample = sample_count - latency_seconds[event.tier] * 48_000
                assert min_sample <= event.sample <= sample_count + 2048
