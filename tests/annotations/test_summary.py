"""Pause statistics and speech rates."""

import numpy as np
import pytest

from streamseg.annotations.summary import Summary, compute_summary


def test_summary_counts_only_gaps_of_at_least_the_minimum_pause():
    word_intervals = np.array([[1, 2], [2.1, 3], [3.5, 4], [5, 6]])
    expected = Summary(
        duration=9,
        speaking=3.5,
        pauses=2,
        pause_total=1.5,
        pause_mean=0.75,
        pause_longest=1,
        words=4,
        syllables=7,
        word_rate=0.8,
        word_articulation=4 / 3.5,
        syllable_rate=1.4,
        syllable_articulation=2,
    )
    assert compute_summary(9, word_intervals, 7, min_pause_seconds=0.25) == pytest.approx(expected)


def test_word_rate_is_none_without_words():
    assert compute_summary(9, np.zeros((0, 2)), 0, min_pause_seconds=0.25).word_rate is None
