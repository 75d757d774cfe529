"""Boundary matching, and metrics compared with precomputed values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from streamseg.annotations.intervals import Interval
from streamseg.evaluation.metrics import (
    Counts,
    compute_inside_mask,
    count_boundaries,
    count_speech,
    get_reference_times,
)

sorted_times_ms = st.lists(st.integers(0, 300), max_size=15).map(np.sort)


@given(sorted_times_ms, sorted_times_ms)
def test_hit_count_equals_the_size_of_a_maximum_matching(detected_ms, reference_ms):
    is_within_tolerance = np.abs(detected_ms[:, None] - reference_ms) <= 20
    assignment = linear_sum_assignment(is_within_tolerance, maximize=True)
    expected = is_within_tolerance[assignment].sum()
    assert count_boundaries(detected_ms / 1000, reference_ms / 1000, 0.02).hits == expected


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("precision", pytest.approx(8 / 11)),
        ("recall", pytest.approx(0.8)),
        ("f1", pytest.approx(16 / 21)),
        ("over_segmentation", pytest.approx(0.1)),
        ("r_value", pytest.approx(0.78213, abs=1e-5)),
    ],
)
def test_metric_equals_its_precomputed_value(metric, expected):
    assert getattr(Counts(hits=80, found=110, reference=100), metric) == expected


def test_r_value_of_a_perfect_segmentation_is_1():
    assert Counts(hits=5, found=5, reference=5).r_value == 1


def test_reference_times_exclude_duplicate_edges_and_the_files_ends():
    intervals = [Interval(0, 1), Interval(1, 2), Interval(2.5, 3)]
    assert get_reference_times(intervals, 3).tolist() == [1, 2, 2.5]


def test_inside_mask_excludes_each_start_and_includes_each_end():
    intervals = np.array([[1.0, 2.0], [2.0, 3.0]])
    mask = compute_inside_mask(np.array([0.5, 1.0, 1.5, 2.0, 3.0, 3.5]), intervals)
    assert mask.tolist() == [False, False, True, True, True, False]


def test_speech_counts_exclude_the_collars():
    assert count_speech([Interval(0, 2)], [Interval(1, 3)], 4) == Counts(75, 150, 150)
