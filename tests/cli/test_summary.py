"""`streamseg summary`."""

import csv
import signal
import subprocess

import pytest

from streamseg.demo import CLIP
from streamseg.pcm import encode_samples
from tests.support.processes import STREAMSEG_COMMAND, run_streamseg


@pytest.fixture(scope="module")
def summary_result(tmp_path_factory, sentence_path):
    """The run on the demo clip, its first sentence, and a missing file."""
    missing_path = tmp_path_factory.mktemp("summary") / "missing.wav"
    return run_streamseg("summary", CLIP, sentence_path, missing_path, "--csv")


@pytest.fixture
def rows(summary_result):
    return list(csv.DictReader(summary_result.stdout.splitlines()))


def test_each_readable_recording_has_one_row(rows):
    assert len(rows) == 2


def test_missing_recording_is_reported_with_exit_code_1(summary_result):
    assert summary_result.returncode == 1
    assert "missing.wav" in summary_result.stderr


def test_syllable_count_equals_that_of_segment(rows, all_tier_segmentation):
    assert int(rows[0]["syllables"]) == len(all_tier_segmentation.intervals("syllable"))


def test_only_the_gap_between_sentences_is_a_pause(rows):
    clip_row, sentence_row = rows
    assert float(clip_row["pause_longest"]) > 1
    assert sentence_row["pauses"] == "0"


def test_sigint_ends_stdin_and_prints_the_partial_summary(demo_samples):
    command = [*STREAMSEG_COMMAND, "summary", "-", "--csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # This exceeds the pipe's capacity, so the write returns only once the command is reading.
        process.stdin.write(encode_samples(demo_samples, "s16le"))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        (row,) = csv.DictReader(process.stdout.read().decode().splitlines())
    assert process.returncode == 0
    assert row["recording"] == "stdin"
    assert int(row["words"]) > 0
