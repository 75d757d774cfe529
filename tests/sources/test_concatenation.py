"""Files that hold several recordings."""

import io
from functools import partial

import numpy as np
import pytest
import soundfile

from streamseg.sources.concatenation import ChainedStreamReader
from tests.sources.recordings import (
    SAMPLE_RATE,
    measure_delay,
    read_recording,
    read_through_pipe,
    transcode_demo,
)
from tests.support import requirements


@requirements.require_program("ffmpeg")
class TestChainWithFormatChange:
    @pytest.fixture(scope="class", params=["ogg ogg", "ogg opus", "flac flac"])
    @classmethod
    def chain_path(cls, request, tmp_path_factory):
        directory = tmp_path_factory.mktemp("chain")
        mono_suffix, stereo_suffix = request.param.split()
        mono = transcode_demo(directory / f"a.{mono_suffix}").read_bytes()
        stereo = transcode_demo(directory / f"b.{stereo_suffix}", "-ar 48000 -ac 2").read_bytes()
        (directory / "chain").write_bytes(mono + stereo + mono)
        return directory / "chain"

    @pytest.fixture(scope="class")
    @classmethod
    def recording(cls, chain_path):
        return read_recording(chain_path)

    def test_no_error_is_reported(self, recording):
        assert not recording.error

    def test_each_stream_starts_at_the_end_of_the_previous(self, recording, demo_samples):
        length = len(demo_samples)
        for start in (length, 2 * length):
            delay = measure_delay(recording.samples[start : start + length], demo_samples)
            assert delay == pytest.approx(0, abs=0.002)

    def test_pipe_gives_identical_samples(self, chain_path, recording):
        assert np.array_equal(read_through_pipe(chain_path).samples, recording.samples)


@pytest.mark.parametrize("read_size", [1, 5, 7, 1000])
def test_chain_is_split_identically_for_any_read_size(read_size):
    expected = [b"OggS\0\2audio OggS\0\2video OggS\0\0Ogg OggS\0\4O"] * 3
    source = io.BytesIO(b"".join(expected))
    reader = ChainedStreamReader(lambda _: source.read(read_size), b"OggS")
    assert [b"".join(iter(partial(stream.read, 9), b"")) for stream in reader] == expected


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("suffix", ["mp3", "aac"])
@pytest.mark.parametrize("options", ["-ar 44100", "-ac 2"])
def test_concatenated_frames_may_change_format(tmp_path, demo_samples, suffix, options):
    first_path = transcode_demo(tmp_path / f"a.{suffix}")
    second_path = transcode_demo(tmp_path / f"b.{suffix}", options)
    (tmp_path / "both").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    samples, error = read_recording(tmp_path / "both")
    assert 0 <= measure_delay(samples[len(demo_samples) :], demo_samples) < 0.2
    assert not error


@pytest.mark.parametrize("size_field", [None, b"\xff" * 4], ids=["stated", "placeholder"])
def test_pcm_wav_ends_with_an_error_at_a_second_header(tmp_path, sentence_path, size_field):
    content = bytearray(sentence_path.read_bytes())
    if size_field:
        content[40:44] = size_field
    (tmp_path / "a.wav").write_bytes(2 * content)
    samples, error = read_through_pipe(tmp_path / "a.wav")
    assert np.array_equal(samples, read_recording(sentence_path).samples)
    assert "another recording" in error


def test_second_compressed_wav_is_reported(tmp_path, demo_samples):
    path = tmp_path / "a.wav"
    soundfile.write(path, demo_samples, SAMPLE_RATE, "MS_ADPCM")
    assert not read_recording(path).error
    path.write_bytes(2 * path.read_bytes())
    assert "another recording" in read_recording(path).error


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("suffix", ["m4a", "wma", "flv", "wv"])
def test_second_recording_that_ffmpeg_ignores_is_reported(tmp_path, suffix):
    path = transcode_demo(tmp_path / f"a.{suffix}", "-ar 22050")
    assert not read_recording(path).error
    path.write_bytes(2 * path.read_bytes())
    assert "a second recording" in read_recording(path).error
