"""Trains the word ensemble with scikit-learn, and converts it to the engine's weights."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.models.ensemble import EnsembleWeights, standardize_features
from streamseg.errors import LabelError

MIN_ROWS_PER_CLASS = 20
#: The SVM's margins are calibrated on up to this many times the rows that it is trained on.
CALIBRATION_ROW_FACTOR = 5
MLP_MAX_BATCH_SIZE = 256
MLP_MAX_EPOCHS = 25
MAX_ROWS_PER_TREE = 40_000
MIN_ROWS_PER_LEAF = 10
#: Keeps the standard score of a constant feature finite.
_STD_EPSILON = np.float32(1e-6)


class LabelledFeatures(NamedTuple):
    """The ensemble's training data. A row is a word candidate or a frame.

    Attributes:
        features: (rows, features).
        is_boundary: (rows,).
    """

    features: Float32Array
    is_boundary: NDArray[np.bool_]

    @classmethod
    def concatenate_rows(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, in order."""
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.is_boundary for part in parts]),
        )


@dataclass(frozen=True)
class EnsembleHyperparameters:
    """The sizes of the classifiers. Inference cost grows with `svm_row_count` and `tree_count`.

    Attributes:
        svm_row_count: the maximum number of the SVM's training rows, and so of support vectors.
        hidden_size: the number of units in the MLP's one hidden layer.
        tree_count: the number of trees in the forest.
        max_leaf_count: the maximum number of leaves in each tree.
        gamma_scale: the RBF kernel's gamma times the number of features.
        l2_penalty: the strength of the MLP's L2 regularization.
    """

    svm_row_count: int
    hidden_size: int
    tree_count: int
    max_leaf_count: int
    gamma_scale: float = 1.0
    l2_penalty: float = 0.01


@dataclass(frozen=True)
class TrainedEnsemble:
    """The three classifiers, which take standardized features.

    Attributes:
        feature_statistics: (2, features): the means, then the standard deviations.
        svm_calibration: Platt scaling, from the SVM's margin to a probability.
    """

    feature_statistics: Float32Array
    svm: SVC
    svm_calibration: LogisticRegression
    mlp: MLPClassifier
    forest: RandomForestClassifier

    def to_weights(self) -> EnsembleWeights:
        """Return the classifiers as the arrays that `EnsembleClassifier` runs."""
        slope = self.svm_calibration.coef_.item()
        # The engine's margin omits the SVM's intercept, so the calibration absorbs it.
        intercept = self.svm_calibration.intercept_.item() + slope * self.svm.intercept_.item()
        hidden_weights, output_weights = self.mlp.coefs_
        hidden_biases, output_bias = self.mlp.intercepts_
        tree_nodes, node_values, tree_roots = _flatten_forest(self.forest)
        return EnsembleWeights(
            feature_statistics=_convert_to_float32(self.feature_statistics),
            support_vectors=_convert_to_float32(self.svm.support_vectors_.T),
            dual_coefficients=_convert_to_float32(self.svm.dual_coef_[0]),
            svm_constants=_convert_to_float32([self.svm.gamma, slope, intercept]),
            hidden_weights=_convert_to_float32(np.column_stack([hidden_weights.T, hidden_biases])),
            output_weights=_convert_to_float32(np.append(output_weights, output_bias)),
            tree_nodes=tree_nodes,
            node_values=node_values,
            tree_roots=tree_roots,
        )


def train_ensemble(
    data: LabelledFeatures, hyperparameters: EnsembleHyperparameters, *, seed: int
) -> TrainedEnsemble:
    """Standardize the features of `data`, and train the three classifiers on them.

    Raises:
        LabelError: if either class has fewer than MIN_ROWS_PER_CLASS rows.
    """
    features, is_boundary = data
    positive_count = is_boundary.sum()
    negative_count = len(is_boundary) - positive_count
    if min(positive_count, negative_count) < MIN_ROWS_PER_CLASS:
        raise LabelError(
            f"too few word boundaries to train on: {positive_count} positive and {negative_count}"
            f" negative examples, expected at least {MIN_ROWS_PER_CLASS} of each; give more speech"
        )
    statistics = np.stack([features.mean(axis=0), features.std(axis=0) + _STD_EPSILON])
    standardized_data = LabelledFeatures(standardize_features(features, statistics), is_boundary)
    svm, svm_calibration = _train_svm(standardized_data, hyperparameters, seed)
    mlp = _train_mlp(standardized_data, hyperparameters, seed)
    forest = _train_forest(standardized_data, hyperparameters, seed)
    return TrainedEnsemble(statistics, svm, svm_calibration, mlp, forest)


def _train_svm(
    data: LabelledFeatures, hyperparameters: EnsembleHyperparameters, seed: int
) -> tuple[SVC, LogisticRegression]:
    """Return the SVM and its calibration, which use opposite ends of the shuffled rows."""
    features, is_boundary = data
    shuffled_rows = np.random.default_rng(seed).permutation(len(features))
    training_rows = shuffled_rows[: hyperparameters.svm_row_count]
    calibration_rows = shuffled_rows[-CALIBRATION_ROW_FACTOR * hyperparameters.svm_row_count :]
    svm = SVC(gamma=hyperparameters.gamma_scale / features.shape[1])
    svm.fit(features[training_rows], is_boundary[training_rows])
    margins = svm.decision_function(features[calibration_rows])
    return svm, LogisticRegression().fit(margins[:, None], is_boundary[calibration_rows])


def _train_mlp(
    data: LabelledFeatures, hyperparameters: EnsembleHyperparameters, seed: int
) -> MLPClassifier:
    mlp = MLPClassifier(
        hidden_layer_sizes=(hyperparameters.hidden_size,),
        alpha=hyperparameters.l2_penalty,
        batch_size=min(MLP_MAX_BATCH_SIZE, len(data.features)),
        max_iter=MLP_MAX_EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return mlp.fit(data.features, data.is_boundary)


def _train_forest(
    data: LabelledFeatures, hyperparameters: EnsembleHyperparameters, seed: int
) -> RandomForestClassifier:
    forest = RandomForestClassifier(
        n_estimators=hyperparameters.tree_count,
        max_leaf_nodes=hyperparameters.max_leaf_count,
        min_samples_leaf=MIN_ROWS_PER_LEAF,
        max_samples=min(len(data.features), MAX_ROWS_PER_TREE),
        random_state=seed,
    )
    return forest.fit(data.features, data.is_boundary)


def _flatten_forest(
    forest: RandomForestClassifier,
) -> tuple[NDArray[np.int32], Float64Array, NDArray[np.int32]]:
    """Return `tree_nodes`, `node_values` and `tree_roots`; see `EnsembleWeights`."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])], dtype=np.int32)
    nodes = []
    values = []
    for tree, root in zip(trees, roots, strict=True):
        is_leaf = tree.children_left < 0
        feature_indices = np.where(is_leaf, -1, tree.feature)
        children = [tree.children_left + root, tree.children_right + root]
        nodes.append(np.column_stack([feature_indices, *children]))
        boundary_probabilities = tree.value[:, 0, 1]
        values.append(np.where(is_leaf, boundary_probabilities, tree.threshold))
    return np.concatenate(nodes).astype(np.int32), np.concatenate(values), roots


def _convert_to_float32(values: ArrayLike) -> Float32Array:
    return np.ascontiguousarray(values, np.float32)
