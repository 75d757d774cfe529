"""Whole recordings: codecs, truncation and interrupts."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from streamseg import segment
from streamseg.demo import CLIP
from streamseg.evaluation.metrics import count_boundaries
from tests.sources.recordings import (
    VIDEO_OPTIONS,
    measure_delay,
    read_recording,
    read_through_pipe,
    transcode_demo,
)
from tests.support import requirements

TRUNCATABLE_STREAMS = [
    ("a.wav", "-rf64 always"),
    ("a.wav", "-c:a g722"),
    ("a.mkv", VIDEO_OPTIONS),
    ("a.opus", ""),
]


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", "-ar 44100 -ac 2"),
        ("a.m4a", "-ar 48000"),
        ("a.ogg", ""),
        ("a.opus", ""),
        ("a.webm", ""),
        ("a.wav", "-ar 192000 -ac 6"),
        ("a.wav", "-ar 8000 -c:a pcm_mulaw"),
        ("a.wav", "-c:a pcm_u8"),
        ("a.wav", "-c:a adpcm_ms"),
        ("a.wav", "-c:a g722"),
        ("a.mp4", VIDEO_OPTIONS),
    ],
)
def test_codec_preserves_boundary_times(tmp_path, demo_segmentation, name, options):
    result = segment(transcode_demo(tmp_path / name, options))
    assert result.incomplete is None
    assert count_boundaries(result.times("phone"), demo_segmentation.times("phone"), 0.01).f1 > 0.75


@requirements.require_program("sox")
@pytest.mark.parametrize(("name", "options"), [("a.amr-nb", ""), ("a.wav", "-e gsm")])
def test_telephony_codec_is_decoded(tmp_path, demo_samples, name, options):
    subprocess.run(["sox", CLIP, "-r", "8000", *options.split(), tmp_path / name], check=True)
    samples, error = read_recording(tmp_path / name)
    assert measure_delay(samples, demo_samples) == pytest.approx(0, abs=0.01)
    assert not error


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("options", ["-ar 8000 -c:a g726", "-c:a mp3"])
class TestCompressedWav:
    @pytest.fixture
    def path(self, tmp_path, options):
        return transcode_demo(tmp_path / "a.wav", options)

    def test_file_is_decoded(self, path, demo_samples):
        samples, error = read_recording(path)
        assert measure_delay(samples, demo_samples) == pytest.approx(0, abs=0.07)
        assert not error

    def test_pipe_gives_identical_samples(self, path):
        assert np.array_equal(read_through_pipe(path).samples, read_recording(path).samples)


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize(("name", "options"), [*TRUNCATABLE_STREAMS, ("a.avi", VIDEO_OPTIONS)])
def test_truncated_file_is_reported(tmp_path, name, options):
    path = transcode_demo(tmp_path / name, options)
    assert not read_recording(path).error
    os.truncate(path, path.stat().st_size // 2)
    assert "breaks off" in read_recording(path).error


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize(("name", "options"), TRUNCATABLE_STREAMS)
def test_truncated_pipe_is_reported(tmp_path, name, options):
    path = transcode_demo(tmp_path / name, options)
    os.truncate(path, path.stat().st_size // 2)
    assert "breaks off" in read_through_pipe(path).error


def test_interrupt_propagates_while_ffmpeg_waits_for_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, CLIP.read_bytes()[:30_000])
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    with pytest.raises(KeyboardInterrupt):
        read_recording(Path(f"/dev/fd/{read_descriptor}"))
    signal.signal(signal.SIGUSR1, previous_handler)
    os.close(read_descriptor)
    os.close(write_descriptor)
