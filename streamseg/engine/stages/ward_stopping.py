"""Stopping rules for Ward's method: the Riemannian criterion of Gracia et al., and ICR.

Each returns a *level*: the number of merges to make. Both criteria are smooth in the level, so they
are evaluated at a few levels and interpolated.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from streamseg.arrays import Float32Array, Float64Array, Int64Array
from streamseg.engine.stages.ward_clustering import Dendrogram

#: Relative to the total scatter; it keeps both covariances invertible on degenerate input.
RIDGE = 1e-9


def find_riemannian_level(dendrogram: Dendrogram, *, fraction: float, sample_count: int) -> int:
    """Return the first level at which the cumulative distance reaches `fraction` (equation 5).

    The pooled covariance is singular, or nearly, until there are many more merges than dimensions.
    The paper does not address this; those levels are omitted.

    Args:
        dendrogram: of more than twice as many points as dimensions.
        fraction: of the sum of the distances over all levels.
        sample_count: the number of levels at which the distance is evaluated.
    """
    merge_count, dimension_count = dendrogram.scatter_increments.shape
    sampled_levels = _choose_sampled_levels(2 * dimension_count, merge_count, sample_count)
    distances = compute_riemannian_distances(dendrogram, sampled_levels)
    levels = np.arange(sampled_levels[0], merge_count + 1)
    # The fourth root is nearly linear in the level, and reaches 0 at the last one.
    cumulative = np.cumsum(np.interp(levels, sampled_levels, distances**0.25) ** 4)
    return int(levels[cumulative.searchsorted(fraction * cumulative[-1])])


def compute_riemannian_distances(dendrogram: Dendrogram, levels: Int64Array) -> Float64Array:
    """Return the squared geodesic distance from the pooled to the global covariance (equation 4).

    That is the sum of the squared logs of their generalised eigenvalues. `levels` must increase,
    and the result has its shape.
    """
    increments = dendrogram.scatter_increments.astype(np.float64)
    total_scatter = increments.T @ increments
    ridge = RIDGE * (np.trace(total_scatter) + 1) * np.eye(len(total_scatter))
    whitened = increments @ np.linalg.inv(np.linalg.cholesky(total_scatter + ridge)).T
    scatter_changes = [
        whitened[start:end].T @ whitened[start:end]
        for start, end in pairwise([0, *levels.tolist()])
    ]
    eigenvalues = np.linalg.eigvalsh(np.cumsum(scatter_changes, axis=0))
    return np.asarray((np.log(np.maximum(eigenvalues, RIDGE)) ** 2).sum(axis=1))


def find_icr_level(
    dendrogram: Dendrogram,
    points: Float32Array,
    *,
    threshold: float,
    variance_floor: float,
    sample_count: int,
) -> int:
    """Return the first level at which `compute_information_change_rate` reaches `threshold`.

    Args:
        dendrogram: of `points`.
        points: (n, dimensions).
        threshold: in nats per point.
        variance_floor: see `compute_information_change_rate`.
        sample_count: the number of levels at which the rate is evaluated.
    """
    segment_counts = np.geomspace(len(points), 2, sample_count).round().astype(np.int64)
    levels = np.unique(len(points) - segment_counts)
    rates = [
        compute_information_change_rate(
            points, np.sort(dendrogram.removed_boundaries[level:]), variance_floor
        )
        for level in levels
    ]
    return round(float(np.interp(threshold, np.maximum.accumulate(rates), levels)))


def compute_information_change_rate(
    points: Float32Array, boundaries: Int64Array, variance_floor: float
) -> float:
    """Return the log likelihood ratio of adjacent segments per point, averaged over all pairs.

    Args:
        points: (n, dimensions). Each segment is modelled as a diagonal Gaussian.
        boundaries: the increasing indices at which segments after the first start.
        variance_floor: added to each variance, as a fraction of the variance of all points.
    """
    starts = np.append(0, boundaries)
    values = points.astype(np.float64)
    floor = variance_floor * values.var(axis=0) + RIDGE

    def compute_costs(
        counts: Float64Array, sums: Float64Array, square_sums: Float64Array
    ) -> Float64Array:
        variances = square_sums / counts - (sums / counts) ** 2
        return np.asarray((counts * np.log(variances + floor)).sum(axis=1) / 2)

    moments = [np.add.reduceat(values**power, starts) for power in range(3)]
    pair_moments = [moment[:-1] + moment[1:] for moment in moments]
    costs = compute_costs(*moments)
    log_ratios = compute_costs(*pair_moments) - costs[:-1] - costs[1:]
    return float(np.mean(log_ratios / pair_moments[0][:, 0]))


@lru_cache(maxsize=1024)
def _choose_sampled_levels(first: int, last: int, sample_count: int) -> Int64Array:
    """Sample both ends densely: fine levels hold most of the sum, and the cut is near the top."""
    spacing = (1 - np.cos(np.linspace(0, np.pi, sample_count))) / 2
    return np.unique(np.round(first + (last - first) * spacing).astype(np.int64))
