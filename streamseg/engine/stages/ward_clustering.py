"""Agglomerative clustering by Ward's cost, in which only adjacent segments of a sequence merge."""

from typing import NamedTuple

import numpy as np

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.vector_math import copy_vector

_MAX_COST = 1e38


class Dendrogram(NamedTuple):
    """The n - 1 merges of n points, from the finest level on. Boundary i precedes point i.

    Attributes:
        removed_boundaries: (n - 1,), the boundary that each merge removes.
        scatter_increments: (n - 1, dimensions). A merge adds the outer product of its row to the
            pooled scatter matrix, and its cost is the trace of that product.
        heights: (n,), for each boundary the highest cost up to its removal. The boundary survives
            any cut below that.
    """

    removed_boundaries: Int64Array
    scatter_increments: Float32Array
    heights: Float32Array


@kernel
def build_dendrogram(points: Float32Array) -> Dendrogram:
    """Merge `points`, (n, dimensions), down to one segment. Equal costs merge from the left."""
    point_count, dimension_count = points.shape
    # The segments are a linked list. Each is indexed by its first point, and so by its boundary.
    means = np.empty((point_count, dimension_count), np.float32)
    previous_segment = np.empty(point_count + 1, np.int64)
    next_segment = np.empty(point_count + 1, np.int64)
    for point in range(point_count):
        copy_vector(points[point], means[point])
        previous_segment[point] = point - 1
        next_segment[point] = point + 1

    # A tournament tree over the boundaries: each node holds the cheaper of its children's.
    leaf_count = 2
    while leaf_count < point_count:
        leaf_count *= 2
    costs = np.empty(leaf_count, np.float32)
    tournament = np.empty(2 * leaf_count, np.int64)
    for leaf in range(leaf_count):
        tournament[leaf_count + leaf] = leaf
        is_boundary = 0 < leaf < point_count
        costs[leaf] = _compute_cost(means, leaf - 1, leaf, leaf + 1) if is_boundary else np.inf
    for node in range(leaf_count - 1, 0, -1):
        _update_tournament_node(costs, tournament, node)

    removed_boundaries = np.empty(point_count - 1, np.int64)
    increments = np.empty((point_count - 1, dimension_count), np.float32)
    heights = np.empty(point_count, np.float32)
    height = np.float32(0)
    heights[0] = height
    for level in range(point_count - 1):
        boundary = tournament[1]
        left = previous_segment[boundary]
        right = next_segment[boundary]
        height = max(height, costs[boundary])
        removed_boundaries[level] = boundary
        heights[boundary] = height
        right_fraction = np.float32((right - boundary) / (right - left))
        scale = np.sqrt(right_fraction * np.float32(boundary - left))
        for axis in range(dimension_count):
            difference = means[boundary, axis] - means[left, axis]
            increments[level, axis] = scale * difference
            means[left, axis] += right_fraction * difference
        next_segment[left] = right
        previous_segment[right] = left
        costs[boundary] = np.inf
        if left > 0:
            costs[left] = _compute_cost(means, previous_segment[left], left, right)
        if right < point_count:
            costs[right] = _compute_cost(means, left, right, next_segment[right])
        # The three changed leaves are close together, so their paths to the root soon join.
        left_node = leaf_count + left
        middle_node = leaf_count + boundary
        right_node = leaf_count + min(right, point_count - 1)
        while middle_node > 1:
            left_node >>= 1
            middle_node >>= 1
            right_node >>= 1
            _update_tournament_node(costs, tournament, middle_node)
            if left_node != middle_node:
                _update_tournament_node(costs, tournament, left_node)
            if right_node != middle_node:
                _update_tournament_node(costs, tournament, right_node)
    return Dendrogram(removed_boundaries, increments, heights)


@subroutine
def _compute_cost(means: Float32Array, left: int, boundary: int, right: int) -> float:
    """Return the growth in squared error if [left, boundary) and [boundary, right) merge."""
    squared_distance = np.float32(0)
    for axis in range(means.shape[1]):
        difference = means[boundary, axis] - means[left, axis]
        squared_distance += difference * difference
    cost = float((boundary - left) * (right - boundary) / (right - left) * squared_distance)
    # Infinity marks a removed boundary, so even invalid points must have a finite cost.
    return cost if cost < _MAX_COST else _MAX_COST


@subroutine
def _update_tournament_node(costs: Float32Array, tournament: Int64Array, node: int) -> None:
    first = tournament[2 * node]
    second = tournament[2 * node + 1]
    tournament[node] = first if costs[first] <= costs[second] else second
