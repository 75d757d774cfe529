"""Synthetic sequences, and scatter matrices as the paper defines them."""

import numpy as np


def generate_piecewise_points(seed, point_count, dimension_count):
    """Return noisy points whose mean changes every eight points."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 3, (point_count // 8 + 1, dimension_count)).repeat(8, axis=0)
    noise = rng.normal(size=(point_count, dimension_count))
    return (means[:point_count] + noise).astype(np.float32)


def compute_scatter(points):
    centered = points.astype(float) - points.mean(axis=0, dtype=float)
    return centered.T @ centered


def compute_pooled_scatter(points, boundaries):
    return sum(compute_scatter(segment) for segment in np.split(points, sorted(boundaries)))
