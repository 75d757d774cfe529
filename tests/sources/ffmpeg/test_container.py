"""Opening containers, and selecting their track and time origin."""

import os

import numpy as np
import pytest

from streamseg import segment
from streamseg.errors import AudioError
from tests.sources.recordings import VIDEO_OPTIONS, measure_delay, read_recording, transcode_demo
from tests.support import requirements


@requirements.require_program("ffmpeg")
class TestTrackSelection:
    @pytest.fixture
    def path(self, tmp_path):
        """Track 1 is silent. Track 2, the default, is the demo clip."""
        track_options = "-map 1 -map 0 -c:a flac -disposition:0 0 -disposition:1 default"
        return transcode_demo(tmp_path / "a.mkv", f"-f lavfi -i anullsrc=d=2 {track_options}")

    def test_default_track_is_read(self, path, demo_samples):
        assert np.array_equal(read_recording(path).samples, demo_samples)

    def test_requested_track_is_read(self, path):
        assert not read_recording(path, track=1).samples.any()

    def test_missing_track_is_rejected(self, path):
        with pytest.raises(AudioError, match="no track 3"):
            segment(path, track=3)


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize(
    ("options", "expected_delay"),
    [
        ("-f lavfi -i color=s=16x16:d=11 -af asetpts=PTS+2/TB", 2),
        (f"-itsoffset 2 {VIDEO_OPTIONS}", -2),
    ],
    ids=["audio starts later", "video starts later"],
)
def test_time_origin_is_the_first_video_frame(tmp_path, demo_samples, options, expected_delay):
    samples, error = read_recording(transcode_demo(tmp_path / "a.mkv", f"{options} -c:a flac"))
    assert measure_delay(samples, demo_samples) == pytest.approx(expected_delay, abs=0.002)
    assert not error


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize("suffix", ["wmv", "mpg", "avi", "mp4"])
def test_audio_shorter_than_the_video_is_not_truncation(tmp_path, suffix):
    path = transcode_demo(tmp_path / f"a.{suffix}", "-f lavfi -i color=s=16x16:d=12")
    assert not read_recording(path).error


def test_unknown_codec_is_rejected(tmp_path, sentence_path):
    content = bytearray(sentence_path.read_bytes())
    content[20:22] = b"\x77\x77"  # The WAV format tag.
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(AudioError, match="codec"):
        read_recording(tmp_path / "a.wav")


@requirements.require_program("ffmpeg")
def test_latin_1_metadata_is_tolerated(tmp_path, demo_samples):
    title = os.fsdecode("déjà".encode("latin-1"))
    path = transcode_demo(tmp_path / "a.flac", f"-metadata title={title}")
    assert np.array_equal(read_recording(path).samples, demo_samples)


def test_playlist_cannot_open_another_file(tmp_path, sentence_path, monkeypatch):
    monkeypatch.chdir(sentence_path.parent)
    (tmp_path / "a.mp3").write_text(f"ffconcat version 1.0\nfile {sentence_path.name}\n")
    with pytest.raises(AudioError):
        segment(tmp_path / "a.mp3")
