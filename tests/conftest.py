"""Fixtures that several test directories share."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

# This must precede the first import of NumPy.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pytest
import soundfile
from hypothesis import settings

import streamseg
from streamseg.cli.app import app
from streamseg.demo import CLIP
from streamseg.events import ALL_TIERS
from tests.support.microphones import SoundServer
from tests.support.paths import create_socket_directory
from tests.support.ports import find_free_port
from tests.support.processes import collect_until_type, create_daemon_starter

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class CommandResult(NamedTuple):
    """The outcome of a command that `run_command` ran."""

    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def demo_samples():
    """The demo clip as read-only floats at 16 kHz: two sentences with a pause between them."""
    samples, _ = soundfile.read(CLIP, dtype="float32")
    samples.flags.writeable = False
    return samples


@pytest.fixture(scope="session")
def demo_segmentation():
    """The result of `segment` on the demo clip, at default settings."""
    return streamseg.segment(CLIP)


@pytest.fixture(scope="session")
def all_tier_segmentation():
    """The result of `segment` on the demo clip, with the syllable tier too."""
    return streamseg.segment(CLIP, tiers=ALL_TIERS)


@pytest.fixture(scope="session")
def sentence_path(demo_samples, tmp_path_factory):
    """The demo clip's first sentence as a WAV file."""
    path = tmp_path_factory.mktemp("audio") / "sentence.wav"
    soundfile.write(path, demo_samples[:44_000], 16_000)
    return path


@pytest.fixture(scope="session")
def repeated_demo_path(demo_samples, tmp_path_factory):
    """The demo clip 30 times as a WAV file, which outlasts any test that plays it in real time."""
    path = tmp_path_factory.mktemp("audio") / "long.wav"
    soundfile.write(path, np.tile(demo_samples, 30), 16_000)
    return path


@pytest.fixture
def workspace(tmp_path, monkeypatch, sentence_path):
    """A new working directory that contains the recording `in/a.wav`."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    shutil.copy(sentence_path, "in/a.wav")
    return tmp_path


@pytest.fixture
def run_command(workspace, capfd):
    """A function that runs a command line, and any further arguments, in `workspace`.

    It runs in this process, to save the startup of another, so a `StreamsegError` propagates.
    """

    def run_in_process(command_line, *arguments):
        exit_code = app([*command_line.split(), *map(str, arguments)], standalone_mode=False)
        return CommandResult(exit_code or 0, *capfd.readouterr())

    return run_in_process


@pytest.fixture
def socket_directory():
    """A temporary directory that, unlike `tmp_path`, is short enough for socket paths."""
    with create_socket_directory() as directory:
        yield directory


@pytest.fixture
def start_daemon(socket_directory):
    """A function that starts daemons for one test; see `create_daemon_starter`."""
    with create_daemon_starter(socket_directory) as start:
        yield start


@pytest.fixture(scope="class")
def class_socket_directory():
    """As `socket_directory`, for a fixture that the tests of one class share."""
    with create_socket_directory() as directory:
        yield directory


@pytest.fixture(scope="class")
def start_class_daemon(class_socket_directory):
    """As `start_daemon`, for a fixture that the tests of one class share."""
    with create_daemon_starter(class_socket_directory) as start:
        yield start


@pytest.fixture(scope="session")
def ingest_daemon():
    """A daemon that accepts 4 calls on `accept_endpoint`, and serves metrics on `metrics_port`."""
    with create_socket_directory() as directory, create_daemon_starter(directory) as start:
        accept_endpoint = f"ipc://{directory}/calls.sock"
        metrics_port = find_free_port()
        daemon = start(
            f"--accept={accept_endpoint}",
            f"--metrics={metrics_port}",
            "--audio",
            # The large buffer keeps CPU load on the test machine from causing gaps.
            config_text="[daemon]\nmax_calls = 4\nbuffer = 60",
        )
        daemon.accept_endpoint = accept_endpoint
        daemon.metrics_port = metrics_port
        yield daemon.wait_for_log("ready")
    assert "Traceback" not in daemon.log


@pytest.fixture
def ingest_subscriber(ingest_daemon):
    """A connected subscriber to `ingest_daemon`, at a time when no call is open."""
    with ingest_daemon.subscribe() as subscriber:
        collect_until_type(subscriber, "idle")
        yield subscriber


@pytest.fixture
def sound_server(socket_directory):
    """A `SoundServer` that the test must start."""
    server = SoundServer(socket_directory)
    yield server
    server.kill()
