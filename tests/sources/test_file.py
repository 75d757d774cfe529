"""Format detection, options and errors of `open_audio`."""

import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile

from streamseg import segment
from streamseg.demo import CLIP
from streamseg.errors import AudioError
from streamseg.sources.file import open_audio
from tests.sources.recordings import (
    SAMPLE_RATE,
    measure_delay,
    read_recording,
    read_through_pipe,
    transcode_demo,
    write_raw,
)
from tests.support import requirements


@pytest.mark.parametrize(
    ("name", "container", "subtype"),
    [
        ("a.WAV", "WAV", "PCM_16"),
        ("déjà vu.wav", "WAV", "PCM_24"),
        ("a.wav", "WAV", "PCM_32"),
        ("a.wav", "WAVEX", "FLOAT"),
        ("a.wav", "WAV", "DOUBLE"),
        ("a.wav", "RF64", "PCM_16"),
        ("a.wav", "NIST", "PCM_16"),
        ("a.aiff", "AIFF", "PCM_16"),
        ("a.au", "AU", "PCM_16"),
        ("a.w64", "W64", "PCM_24"),
        ("a.caf", "CAF", "FLOAT"),
        ("no extension", "FLAC", "PCM_16"),
    ],
)
def test_lossless_formats_give_identical_boundaries(
    tmp_path, demo_samples, demo_segmentation, name, container, subtype
):
    soundfile.write(tmp_path / name, demo_samples, SAMPLE_RATE, subtype, format=container)
    assert segment(tmp_path / name).boundaries == demo_segmentation.boundaries


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("suffix", ["mp3", "ts", "aac", "ac3", "wv"])
class TestCompressedAudioWithRawOptions:
    @pytest.fixture
    def path(self, tmp_path, suffix):
        return transcode_demo(tmp_path / f"a.{suffix}", "-ar 48000 -id3v2_version 0")

    def test_encoding_is_rejected(self, path):
        with pytest.raises(AudioError, match=r"--encoding is 'mulaw'.*only for raw"):
            read_recording(path, encoding="mulaw")

    def test_pipe_with_sample_rate_is_not_read_as_raw(self, path, demo_samples):
        samples, _ = read_through_pipe(path, sample_rate=48_000)
        assert measure_delay(samples, demo_samples) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("sync_word", [b"\xff\xfb\x90\0", b"\xff\xf1", b"G@\0", b"\x0bw"])
@pytest.mark.parametrize("encoding", ["mulaw", "s16le"])
def test_raw_audio_may_start_with_a_sync_word(tmp_path, demo_samples, sync_word, encoding):
    path = write_raw(tmp_path / "call.bin", demo_samples, encoding)
    path.write_bytes(sync_word + path.read_bytes()[len(sync_word) :])
    samples, _ = read_recording(path, sample_rate=SAMPLE_RATE, encoding=encoding)
    assert len(samples) == len(demo_samples)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sample_rate": 8000}, "--rate is 8000"),
        ({"encoding": "alaw"}, "--encoding is 'alaw'"),
        ({"track": 2}, "track 2"),
    ],
)
def test_option_that_contradicts_the_header_is_rejected(sentence_path, options, expected):
    with pytest.raises(AudioError, match=expected):
        read_recording(sentence_path, **options)


@pytest.mark.parametrize(
    "content",
    [None, b"", b"not audio at all", b"RIFF\0\0\0\0WAVEfmt "],
    ids=["missing", "empty", "text", "truncated header"],
)
def test_error_for_unreadable_input_names_the_file(tmp_path, content):
    if content is not None:
        (tmp_path / "x.wav").write_bytes(content)
    with pytest.raises(AudioError, match=r"x\.wav: "):
        segment(tmp_path / "x.wav")


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("container", ["aiff", "w64", "caf", "au", "wav", "flac", "webm"])
def test_file_written_through_a_pipe_is_complete(tmp_path, demo_samples, container):
    command = ["ffmpeg", "-v", "error", "-i", CLIP, "-f", container, "-"]
    (tmp_path / "a").write_bytes(subprocess.check_output(command))
    samples, error = read_recording(tmp_path / "a")
    assert len(samples) == pytest.approx(len(demo_samples), abs=160)
    assert not error


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_long_file_is_read_in_bounded_memory(tmp_path, demo_samples, name):
    soundfile.write(tmp_path / name, np.tile(demo_samples, 40), SAMPLE_RATE)
    with open_audio(tmp_path / name):
        pass  # Imports the decoder, whose memory must not be counted.
    tracemalloc.start()
    with open_audio(tmp_path / name) as audio:
        sample_count = sum(map(len, audio.blocks))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sample_count == 40 * len(demo_samples)
    assert peak_bytes < sample_count / 2
