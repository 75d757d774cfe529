"""The compiled clustering against a direct implementation, and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import ward_tree

from streamseg.engine.stages.ward_clustering import build_dendrogram
from tests.engine.stages.support import compute_pooled_scatter, generate_piecewise_points

seeds = st.integers(0, 2**32 - 1)


def find_merge_order_directly(points):
    boundaries = list(range(1, len(points)))
    order = []
    while boundaries:
        costs = [
            np.trace(compute_pooled_scatter(points, set(boundaries) - {boundary}))
            for boundary in boundaries
        ]
        order.append(boundaries.pop(np.argmin(costs)))
    return order


@given(seed=seeds, point_count=st.integers(2, 20), dimension_count=st.integers(1, 6))
def test_each_merge_is_the_cheapest(seed, point_count, dimension_count):
    points = generate_piecewise_points(seed, point_count, dimension_count)
    assert build_dendrogram(points).removed_boundaries.tolist() == find_merge_order_directly(points)


@given(seed=seeds)
def test_costs_match_scikit_learn(seed):
    points = generate_piecewise_points(seed, 200, 24)
    chain = scipy.sparse.diags([1.0, 1.0], [-1, 1], shape=(200, 200))
    distances = ward_tree(points, connectivity=chain, return_distance=True)[-1]
    costs = (build_dendrogram(points).scatter_increments ** 2).sum(axis=1)
    assert costs == pytest.approx(distances**2 / 2, rel=1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_non_finite_costs_still_remove_every_boundary_once(value):
    points = generate_piecewise_points(0, 20, 3)
    points[5:12:2] = value
    assert sorted(build_dendrogram(points).removed_boundaries) == list(range(1, 20))
