"""The optional syllable tier."""

import pytest

from streamseg import StreamsegError, segment
from streamseg.demo import CLIP


def test_syllable_tier_is_opt_in_and_does_not_change_other_tiers(
    demo_segmentation, all_tier_segmentation
):
    boundaries = all_tier_segmentation.boundaries
    other_boundaries = [boundary for boundary in boundaries if boundary.tier != "syllable"]
    assert other_boundaries == demo_segmentation.boundaries


def test_syllable_count_exceeds_word_count(all_tier_segmentation):
    segmentation = all_tier_segmentation
    assert len(segmentation.intervals("syllable")) > 1.1 * len(segmentation.intervals("word"))


def test_paper_preset_rejects_the_syllable_tier():
    with pytest.raises(StreamsegError, match="no syllable"):
        segment(CLIP, preset="paper", tiers=["syllable"])
