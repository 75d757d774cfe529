"""Arithmetic for kernels. Unlike BLAS, it rounds the same way for any number of vectors."""

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.jit import subroutine

_LOGIT_EPSILON = 1e-3


@subroutine
def compute_dot_product(left: Float32Array, right: Float32Array) -> np.float32:
    """Return the dot product of `left` with the first `len(left)` elements of `right`."""
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@subroutine
def copy_vector(source: Float32Array, target: Float32Array) -> None:
    """Copy `source` to the start of `target`, many times faster than Numba's slice assignment."""
    for index in range(len(source)):
        target[index] = source[index]


@subroutine
def logit(probability: float) -> float:
    """Return the log odds of `probability`, smoothed so that they are finite at 0 and 1."""
    return float(np.log((probability + _LOGIT_EPSILON) / (1 + _LOGIT_EPSILON - probability)))


@subroutine
def sigmoid(log_odds: float) -> float:
    """Return the probability that has these log odds."""
    return float(1 / (1 + np.exp(-log_odds)))


@subroutine
def approximate_negative_exp(value: np.float32) -> np.float32:
    """Return exp(-value) within 1e-5, for `value` >= 0. Unlike libm's exp, this vectorises."""
    f32 = np.float32
    # A Taylor series gives exp(value / 16), which is then squared four times.
    x = min(value, f32(32)) * f32(1 / 16)
    high_terms = f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720))
    exponential = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * high_terms)))
    for _ in range(4):
        exponential *= exponential
    return f32(1) / exponential
