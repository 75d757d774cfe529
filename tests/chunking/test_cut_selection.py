"""The choice among word boundaries, for a chunk that may span samples 0 to 100."""

from streamseg import Boundary
from streamseg.chunking.cut_selection import select_cut


def select_among(score_by_sample):
    boundaries = [
        Boundary("word", "both", sample, 0, score) for sample, score in score_by_sample.items()
    ]
    return select_cut(boundaries, 0, 100)


def test_latest_boundary_is_selected_among_equal_scores():
    assert select_among({10: 0.9, 60: 0.9, 95: 0.9}) == 95


def test_higher_score_outweighs_a_later_position():
    assert select_among({10: 0.9, 60: 0.95, 95: 0.88}) == 60


def test_boundary_that_leaves_a_short_chunk_is_penalized():
    assert select_among({10: 1.0, 60: 0.6, 95: 0.6}) == 95


def test_limit_is_selected_without_any_boundary():
    assert select_among({}) == 100
