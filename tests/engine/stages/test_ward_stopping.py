"""The stopping rules against the equations of Gracia et al."""

import numpy as np
import pytest
import scipy.linalg

from streamseg.engine.stages.ward_clustering import build_dendrogram
from streamseg.engine.stages.ward_stopping import (
    compute_information_change_rate,
    compute_riemannian_distances,
    find_riemannian_level,
)
from tests.engine.stages.support import (
    compute_pooled_scatter,
    compute_scatter,
    generate_piecewise_points,
)

LEVELS = np.arange(12, 160)


@pytest.fixture(scope="module", params=range(3))
def dendrogram_and_distances(request):
    points = generate_piecewise_points(request.param, 160, 6)
    dendrogram = build_dendrogram(points)
    distances = []
    for level in LEVELS:
        pooled_scatter = compute_pooled_scatter(points, dendrogram.removed_boundaries[level:])
        eigenvalues = scipy.linalg.eigvalsh(pooled_scatter, compute_scatter(points))
        distances.append((np.log(eigenvalues) ** 2).sum())
    return dendrogram, np.array(distances)


def test_riemannian_distances_match_generalized_eigenvalues(dendrogram_and_distances):
    dendrogram, expected = dendrogram_and_distances
    distances = compute_riemannian_distances(dendrogram, LEVELS)
    assert distances == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("sample_count", "tolerance"), [(1000, 0), (10, 4)])
def test_sampled_riemannian_level_matches_the_exact_one(
    dendrogram_and_distances, sample_count, tolerance
):
    dendrogram, distances = dendrogram_and_distances
    expected = LEVELS[np.cumsum(distances).searchsorted(0.97 * distances.sum())]
    level = find_riemannian_level(dendrogram, fraction=0.97, sample_count=sample_count)
    assert abs(level - expected) <= tolerance


def test_information_change_rate_is_the_mean_likelihood_ratio_per_point():
    points = generate_piecewise_points(0, 40, 3)

    def compute_cost(segment):
        return len(segment) / 2 * np.log(segment.var(axis=0) + 0.4 * points.var(axis=0)).sum()

    def compute_rate(start, boundary, end):
        separate_cost = compute_cost(points[start:boundary]) + compute_cost(points[boundary:end])
        return (compute_cost(points[start:end]) - separate_cost) / (end - start)

    expected = np.mean([compute_rate(0, 8, 30), compute_rate(8, 30, 40)])
    rate = compute_information_change_rate(points, np.array([8, 30]), variance_floor=0.4)
    assert rate == pytest.approx(expected, rel=1e-4)
