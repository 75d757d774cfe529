"""Downmixing of channels that are independent, inverted or delayed."""

import numpy as np
import pytest
import soundfile

from streamseg import Segmenter, segment
from streamseg.engine.downmix import Downmixer
from tests.sources.recordings import SAMPLE_RATE, read_through_pipe


def test_independent_channels_are_averaged(demo_samples):
    stereo = np.column_stack([demo_samples, demo_samples[::-1]])
    downmix = Downmixer(SAMPLE_RATE).feed(stereo)
    np.testing.assert_allclose(downmix, stereo.mean(axis=1), rtol=0, atol=1e-3)


def test_inverted_channel_gives_the_boundaries_of_mono(demo_samples, demo_segmentation):
    result = segment(np.column_stack([demo_samples, -demo_samples]), SAMPLE_RATE)
    assert result.boundaries == demo_segmentation.boundaries


@pytest.mark.parametrize(("sign", "delay_samples"), [(-1, 0), (1, 12), (1, -12), (-1, 30)])
class TestInvertedOrDelayedCopy:
    @pytest.fixture
    def stereo(self, demo_samples, sign, delay_samples):
        return np.column_stack([demo_samples, sign * np.roll(demo_samples, delay_samples)])

    @pytest.fixture
    def stereo_path(self, tmp_path, stereo):
        soundfile.write(tmp_path / "a.wav", stereo, SAMPLE_RATE, "FLOAT")
        return tmp_path / "a.wav"

    def test_downmix_follows_one_channel(self, stereo, demo_samples):
        downmix = Downmixer(SAMPLE_RATE).feed(stereo)
        residuals = [np.std(downmix - channel) for channel in stereo.T]
        assert min(residuals) < 0.15 * np.std(demo_samples)

    def test_pipe_gives_the_downmix_of_the_array(self, stereo, stereo_path):
        expected = Downmixer(SAMPLE_RATE).feed(stereo)
        assert np.array_equal(read_through_pipe(stereo_path).samples, expected)

    def test_random_blocks_give_the_boundaries_of_the_file(self, stereo, stereo_path):
        split_indices = np.sort(np.random.default_rng(1).integers(len(stereo), size=200))
        segmenter = Segmenter()
        boundaries = []
        for block in np.split(stereo, split_indices):
            boundaries += segmenter.feed(block)
        boundaries += segmenter.finish()
        assert boundaries == segment(stereo_path).boundaries
