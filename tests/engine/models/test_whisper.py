"""The front end of the `accurate` preset, with the real encoder."""

from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamseg import Segmenter, preset_settings, segment
from streamseg.engine.grid import FRAME_SAMPLES, STEP_SAMPLES
from streamseg.evaluation.metrics import count_boundaries
from streamseg.settings import AccurateSettings
from tests.support import requirements
from tests.support.processes import get_boundary_keys

pytestmark = requirements.accurate

LIVE_SETTINGS = preset_settings(
    "accurate", {"accurate": {"window": 3.0, "hop": 1.5, "lookahead": 0.4}}
)


@pytest.fixture(scope="module")
def whole_result(demo_samples):
    return segment(demo_samples, 16_000, settings=LIVE_SETTINGS)


@pytest.fixture(scope="module")
def streamed_boundaries(demo_samples):
    """Each boundary, with its tier's watermark before the call that returned it."""
    segmenter = Segmenter(settings=LIVE_SETTINGS)
    results = []
    for start in range(0, len(demo_samples) + 999, 999):
        watermarks = segmenter.watermarks
        block = demo_samples[start : start + 999]
        boundaries = segmenter.feed(block) if len(block) else segmenter.finish()
        results += [(boundary, watermarks[boundary.tier]) for boundary in boundaries]
    return results


def test_latency_includes_the_hop_and_the_lookahead():
    assert 1.9 < Segmenter(settings=LIVE_SETTINGS).latency["word"] < 2.3


def test_no_boundary_precedes_its_watermark(streamed_boundaries):
    assert min(boundary.sample - watermark for boundary, watermark in streamed_boundaries) >= 0


def test_streaming_gives_the_boundaries_of_the_whole_array(streamed_boundaries, whole_result):
    boundaries = [boundary for boundary, _ in streamed_boundaries]
    assert get_boundary_keys(boundaries) == get_boundary_keys(whole_result.boundaries)


def test_phones_agree_with_the_default_preset(whole_result, demo_segmentation):
    counts = count_boundaries(whole_result.times("phone"), demo_segmentation.times("phone"), 0.02)
    assert counts.f1 > 0.85


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(16_000), np.full(999, np.nan)])
def test_silence_has_no_boundaries(samples):
    assert segment(samples, 16_000, preset="accurate").boundaries == []


@given(step_counts=st.lists(st.integers(0, 300), max_size=8), hop=st.sampled_from([0.1, 1.5, 2.5]))
def test_windows_output_every_frame_once_within_the_stated_delay(step_counts, hop):
    from streamseg.engine.models.whisper import WindowSplitter

    splitter = WindowSplitter(AccurateSettings(window=3.0, hop=hop, lookahead=0.4))
    audio = np.arange(STEP_SAMPLES * sum(step_counts), dtype=np.float32)
    block_edges = [STEP_SAMPLES * edge for edge in accumulate([0, *step_counts, 0])]
    frame_starts = []
    for index, (start, end) in enumerate(pairwise(block_edges)):
        is_final = index == len(step_counts)
        for window in splitter.iterate_windows(audio[start:end], is_final=is_final):
            assert len(window.audio) <= 48_000
            frame_starts += window.audio[::FRAME_SAMPLES][window.output_frames].tolist()
        assert end - FRAME_SAMPLES * len(frame_starts) < STEP_SAMPLES * splitter.delay_steps
    assert frame_starts == audio[::FRAME_SAMPLES].tolist()
