"""Inference for the word ensemble of Naganoor et al.: an RBF SVM, an MLP and a random forest."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.scores import CLASSIFIER_COUNT
from streamseg.engine.vector_math import approximate_negative_exp, compute_dot_product, sigmoid

#: Standardised features are clipped to this many standard deviations, in training and here.
MAX_STANDARD_SCORE = 5.0

#: The name in a model file of each field of `EnsembleWeights`.
_STORED_KEYS = {
    "feature_statistics": "standard",
    "support_vectors": "support",
    "dual_coefficients": "support_weights",
    "svm_constants": "svm_constants",
    "hidden_weights": "hidden",
    "output_weights": "output",
    "tree_nodes": "nodes",
    "node_values": "values",
    "tree_roots": "roots",
}


class EnsembleWeights(NamedTuple):
    """The parameters of the three classifiers.

    Attributes:
        feature_statistics: (2, features): the means, then the standard deviations.
        support_vectors: (features, vectors).
        dual_coefficients: (vectors,).
        svm_constants: (3,): gamma, and the slope and intercept from margin to log odds.
        hidden_weights: (units, features + 1); the last column is the bias.
        output_weights: (units + 1,); the last is the bias.
        tree_nodes: (nodes, 3), of all trees: the feature, or -1 for a leaf, and the two children.
        node_values: (nodes,): a branch's threshold, or a leaf's probability.
        tree_roots: (trees,), indices of nodes.
    """

    feature_statistics: Float32Array
    support_vectors: Float32Array
    dual_coefficients: Float32Array
    svm_constants: Float32Array
    hidden_weights: Float32Array
    output_weights: Float32Array
    tree_nodes: NDArray[np.int32]
    node_values: Float64Array
    tree_roots: NDArray[np.int32]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read a model file's arrays. Raises KeyError if one is absent."""
        return cls(**{field: arrays[key] for field, key in _STORED_KEYS.items()})

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by their names in a model file."""
        return {key: getattr(self, field) for field, key in _STORED_KEYS.items()}


class EnsembleClassifier:
    """Estimates the probability of a word boundary. It holds no stream's state.

    Attributes:
        feature_count: the number of input features.

    Raises:
        ValueError: if the shapes, types or node indices of `weights` are inconsistent.
    """

    def __init__(self, weights: EnsembleWeights) -> None:
        self._weights = weights
        self.feature_count: int = weights.feature_statistics.shape[-1]
        self._validate_arrays()
        self._validate_trees()

    def predict_probabilities(self, features: Float32Array) -> Float32Array:
        """Map `features`, (rows, feature_count), to each classifier's probability, (rows, 3)."""
        return _predict_probabilities(features, *self._weights)

    def _validate_arrays(self) -> None:
        weights = self._weights
        vector_count = len(weights.dual_coefficients)
        unit_count = len(weights.hidden_weights)
        node_count = len(weights.node_values)
        expected_layouts = {
            "feature_statistics": ("float32", (2, self.feature_count)),
            "support_vectors": ("float32", (self.feature_count, vector_count)),
            "dual_coefficients": ("float32", (vector_count,)),
            "svm_constants": ("float32", (3,)),
            "hidden_weights": ("float32", (unit_count, self.feature_count + 1)),
            "output_weights": ("float32", (unit_count + 1,)),
            "tree_nodes": ("int32", (node_count, 3)),
            "node_values": ("float64", (node_count,)),
            "tree_roots": ("int32", (len(weights.tree_roots),)),
        }
        for field, (dtype, shape) in expected_layouts.items():
            array = getattr(weights, field)
            if array.dtype != dtype or array.shape != shape:
                raise ValueError(
                    f"{_STORED_KEYS[field]} is {array.dtype} of shape {array.shape},"
                    f" expected {dtype} of shape {shape}"
                )

    def _validate_trees(self) -> None:
        """Require every path from a root to reach a leaf, reading only valid features."""
        nodes = self._weights.tree_nodes
        features = nodes[:, 0]
        children = nodes[:, 1:]
        has_later_children = (np.arange(len(nodes))[:, None] < children) & (children < len(nodes))
        is_valid_branch = (features < self.feature_count) & has_later_children.all(axis=1)
        is_invalid = (features >= 0) & ~is_valid_branch
        if is_invalid.any():
            index = is_invalid.argmax()
            raise ValueError(f"nodes[{index}]={nodes[index].tolist()} is out of range")
        for root in self._weights.tree_roots:
            if not 0 <= root < len(nodes):
                raise ValueError(f"roots contains {root}, expected 0 to {len(nodes) - 1}")


def standardize_features(features: Float32Array, statistics: Float32Array) -> Float32Array:
    """Return `features`, (rows, features), as the classifiers see them; see `EnsembleWeights`."""
    standard_scores: Float32Array = (features - statistics[0]) / statistics[1]
    return standard_scores.clip(np.float32(-MAX_STANDARD_SCORE), np.float32(MAX_STANDARD_SCORE))


@kernel
def _predict_probabilities(
    raw_features: Float32Array,
    statistics: Float32Array,
    support_vectors: Float32Array,
    dual_coefficients: Float32Array,
    svm_constants: Float32Array,
    hidden_weights: Float32Array,
    output_weights: Float32Array,
    tree_nodes: NDArray[np.int32],
    node_values: Float64Array,
    tree_roots: NDArray[np.int32],
) -> Float32Array:
    votes = np.empty((len(raw_features), CLASSIFIER_COUNT), np.float32)
    features = np.empty(raw_features.shape[1], np.float32)
    for row in range(len(votes)):
        for column in range(len(features)):
            score = (raw_features[row, column] - statistics[0, column]) / statistics[1, column]
            features[column] = min(max(float(score), -MAX_STANDARD_SCORE), MAX_STANDARD_SCORE)
        votes[row, 0] = _predict_svm(features, support_vectors, dual_coefficients, svm_constants)
        votes[row, 1] = _predict_mlp(features, hidden_weights, output_weights)
        votes[row, 2] = _predict_forest(features, tree_nodes, node_values, tree_roots)
    return votes


@subroutine
def _predict_svm(
    features: Float32Array,
    support_vectors: Float32Array,
    dual_coefficients: Float32Array,
    constants: Float32Array,
) -> float:
    distances = np.empty(len(dual_coefficients), np.float32)
    for vector in range(len(distances)):
        distances[vector] = 0
    for index in range(len(features)):
        coordinates = support_vectors[index]
        feature = features[index]
        for vector in range(len(distances)):
            distances[vector] += (coordinates[vector] - feature) * (coordinates[vector] - feature)
    gamma = constants[0]
    slope = constants[1]
    intercept = constants[2]
    margin = np.float32(0)
    for vector in range(len(distances)):
        margin += dual_coefficients[vector] * approximate_negative_exp(gamma * distances[vector])
    return sigmoid(float(slope * margin + intercept))


@subroutine
def _predict_mlp(
    features: Float32Array, hidden_weights: Float32Array, output_weights: Float32Array
) -> float:
    log_odds = float(output_weights[-1])
    for unit in range(len(hidden_weights)):
        total = compute_dot_product(features, hidden_weights[unit]) + hidden_weights[unit, -1]
        log_odds += output_weights[unit] * max(float(total), 0.0)
    return sigmoid(log_odds)


@subroutine
def _predict_forest(
    features: Float32Array, nodes: NDArray[np.int32], values: Float64Array, roots: NDArray[np.int32]
) -> float:
    total = 0.0
    for tree in range(len(roots)):
        node = roots[tree]
        while nodes[node, 0] >= 0:
            is_above_threshold = features[nodes[node, 0]] > values[node]
            node = nodes[node, 1 + is_above_threshold]
        total += values[node]
    return total / len(roots)
