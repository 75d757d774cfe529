"""`segment`: channel selection, truncated files and the arguments of arrays."""

import os

import numpy as np
import pytest
import soundfile

from streamseg import segment
from streamseg.errors import AudioError
from tests.sources.recordings import SAMPLE_RATE, transcode_demo
from tests.support import requirements


class TestSilentFirstChannel:
    @pytest.fixture
    def path(self, tmp_path, demo_samples):
        stereo = np.column_stack([np.zeros_like(demo_samples), demo_samples])
        soundfile.write(tmp_path / "a.wav", stereo, SAMPLE_RATE, "FLOAT")
        return tmp_path / "a.wav"

    def test_downmix_preserves_boundary_times(self, path, demo_segmentation):
        expected = demo_segmentation.times("phone")
        assert segment(path).times("phone") == pytest.approx(expected, abs=1e-3)

    def test_speech_channel_gives_the_boundaries_of_mono(self, path, demo_segmentation):
        assert segment(path, channel=2).boundaries == demo_segmentation.boundaries

    def test_silent_channel_gives_no_boundaries(self, path):
        assert segment(path, channel=1).boundaries == []

    def test_missing_channel_is_rejected(self, path):
        with pytest.raises(AudioError, match=r"a\.wav: .*channel\D*3"):
            segment(path, channel=3)


@requirements.require_program("ffmpeg")
@pytest.mark.parametrize(
    "suffix", ["wav", "flac", "ogg", "opus", "mp3", "webm", "aiff", "sph", "mkv", "w64", "caf"]
)
def test_truncated_file_warns_and_returns_partial_results(tmp_path, demo_samples, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "sph":
        soundfile.write(path, demo_samples, SAMPLE_RATE, format="NIST")  # FFmpeg has no muxer.
    else:
        transcode_demo(path)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.warns(UserWarning, match=rf"a\.{suffix} breaks off"):
        result = segment(path)
    assert 3 < result.duration < 7
    assert len(result.times("word")) > 5


@pytest.mark.parametrize(("name", "value"), [("track", 2), ("encoding", "mulaw")])
def test_file_argument_is_rejected_for_an_array(name, value):
    with pytest.raises(AudioError, match=f"{name}={value!r}"):
        segment(np.zeros(9), SAMPLE_RATE, **{name: value})


def test_empty_array_is_validated():
    with pytest.raises(AudioError, match="int64"):
        segment(np.zeros(0, np.int64), SAMPLE_RATE)
