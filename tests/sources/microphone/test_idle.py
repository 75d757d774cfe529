"""Idle detection on steady noise that is followed by speech."""

import numpy as np
import pytest

from streamseg.pcm import convert_to_int16
from streamseg.sources.microphone.idle import IdleDetector

SAMPLE_RATE = 16_000
BLOCKS_PER_SECOND = 50
NOISE_SECONDS = 8


@pytest.fixture(scope="module", params=[1, 2], ids=["mono", "stereo"])
def idle_flags(request, demo_samples):
    """Whether each block is idle. Only the last channel has the speech."""
    channel_count = request.param
    noise_frames = NOISE_SECONDS * SAMPLE_RATE
    shape = (noise_frames + len(demo_samples), channel_count)
    audio = np.random.default_rng(0).normal(0, 1e-3, shape)
    audio[noise_frames:, -1] += demo_samples
    block_frames = SAMPLE_RATE // BLOCKS_PER_SECOND
    block_starts = range(block_frames, len(audio) - block_frames, block_frames)
    blocks = np.split(convert_to_int16(audio), block_starts)
    detector = IdleDetector(1 / BLOCKS_PER_SECOND)
    return np.array([detector.is_idle(block.tobytes(), channel_count) for block in blocks])


def test_steady_noise_is_idle(idle_flags):
    assert idle_flags[2 * BLOCKS_PER_SECOND : NOISE_SECONDS * BLOCKS_PER_SECOND].mean() > 0.9


def test_input_is_not_idle_when_a_boundary_is_due(idle_flags, demo_segmentation):
    for boundary in demo_segmentation.boundaries:
        first_index = round(BLOCKS_PER_SECOND * (NOISE_SECONDS + boundary.time + 0.1))
        assert not idle_flags[first_index : first_index + 10].any()
