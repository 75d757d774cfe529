"""Signals while a batch reads a pipe."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from streamseg.annotations.readers import read_labels
from streamseg.batch.discovery import InputRecording
from streamseg.batch.signals import PipeSignalHandler
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions
from tests.support.processes import (
    STREAMSEG_COMMAND,
    TIMEOUT_SECONDS,
    parse_json_lines,
    wait_until,
)

FIFO_PATH = Path("fifo")
WAV_HEADER_BYTES = 44


@pytest.fixture(autouse=True)
def fifo(workspace):
    os.mkfifo(FIFO_PATH)


@pytest.fixture(autouse=True)
def restore_sighup_handler():
    """Starts each test with the default handler, even under nohup."""
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous_handler)


def run_with_handler(job, path=FIFO_PATH):
    """Run `job` on `path`, in a batch that includes a pipe."""
    with PipeSignalHandler([path, FIFO_PATH]) as handler:
        return handler.wrap_job(job)(InputRecording(path, path))


def create_signalling_job(*signal_numbers):
    """Return a job that receives the signals, and returns whether its input was stopped."""

    def receive_signals(_recording, stop_event=None):
        for signal_number in signal_numbers:
            signal.raise_signal(signal_number)
        return stop_event.is_set()

    return receive_signals


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_first_signal_stops_the_pipe(signal_number):
    assert run_with_handler(create_signalling_job(signal_number))


def test_repeated_sigterm_does_not_abort():
    assert run_with_handler(create_signalling_job(signal.SIGTERM, signal.SIGTERM))


def test_second_sigint_aborts():
    with pytest.raises(SystemExit, match="130"):
        run_with_handler(create_signalling_job(signal.SIGINT, signal.SIGINT))


def test_sighup_stays_ignored_under_nohup():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert not run_with_handler(create_signalling_job(signal.SIGHUP))


def test_signal_while_reading_a_file_exits():
    with pytest.raises(SystemExit, match="143"):
        run_with_handler(create_signalling_job(signal.SIGTERM), Path("in/a.wav"))


def test_signal_while_a_fifo_has_no_writer_exits():
    def open_after_signal(recording, stop_event=None):
        signal.raise_signal(signal.SIGTERM)
        with open_audio(recording.path, stop_event=stop_event):
            pass

    with pytest.raises(SystemExit, match="143"):
        run_with_handler(open_after_signal)


def test_previous_handler_is_restored():
    previous_handler = signal.getsignal(signal.SIGINT)
    run_with_handler(create_signalling_job())
    assert signal.getsignal(signal.SIGINT) is previous_handler


def test_audio_buffered_before_the_signal_is_delivered():
    def count_samples(recording, stop_event=None):
        with open_audio(
            recording.path, SourceOptions(sample_rate=16_000), stop_event=stop_event
        ) as audio:
            signal.raise_signal(signal.SIGINT)
            return sum(len(block) for block in audio.blocks)

    # Opening for both reading and writing does not wait for a reader.
    with FIFO_PATH.open("r+b", buffering=0) as writer:
        writer.write(bytes(4000))
        assert run_with_handler(count_samples) == 2000


def test_sigint_closes_the_open_utterance_on_stdout(sentence_path):
    command = [*STREAMSEG_COMMAND, "segment", "-", "--rate=16000"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(sentence_path.read_bytes()[WAV_HEADER_BYTES:40_000])
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        last_boundary = parse_json_lines(process.stdout.read())[-1]
    assert process.returncode == 0
    assert (last_boundary["tier"], last_boundary["edge"]) == ("speech", "end")


@pytest.mark.parametrize(
    ("source", "signal_number"), [("-", signal.SIGTERM), (FIFO_PATH, signal.SIGINT)]
)
def test_signal_writes_the_output_file(sentence_path, source, signal_number):
    arguments = ["segment", source, "--rate=16000", "--out=x.TextGrid", "--clips=c"]
    with (
        subprocess.Popen([*STREAMSEG_COMMAND, *arguments], stdin=subprocess.PIPE) as process,
        process.stdin if source == "-" else FIFO_PATH.open("wb") as pipe,
    ):
        pipe.write(sentence_path.read_bytes()[WAV_HEADER_BYTES:60_000])
        pipe.flush()
        wait_until(lambda: list(Path("c").glob("*/word-*")))
        process.send_signal(signal_number)
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert read_labels([Path("x.TextGrid")])["word"]
