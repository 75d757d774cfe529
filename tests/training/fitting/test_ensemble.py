"""The training of the word ensemble, and its conversion to the engine's weights."""

import numpy as np
import pytest

from streamseg.engine.models.ensemble import EnsembleClassifier, standardize_features
from streamseg.errors import LabelError
from streamseg.training.fitting.ensemble import (
    EnsembleHyperparameters,
    LabelledFeatures,
    train_ensemble,
)

HYPERPARAMETERS = EnsembleHyperparameters(
    svm_row_count=200, hidden_size=8, tree_count=5, max_leaf_count=16
)


def test_the_engine_ensemble_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(3, 2, (600, 5)).astype(np.float32)
    is_boundary = features[:, 0] * features[:, 1] + rng.normal(0, 3, 600) > 8
    ensemble = train_ensemble(LabelledFeatures(features, is_boundary), HYPERPARAMETERS, seed=0)
    standardized = standardize_features(features, ensemble.feature_statistics)
    margins = ensemble.svm.decision_function(standardized)
    expected = np.column_stack(
        [
            ensemble.svm_calibration.predict_proba(margins[:, None])[:, 1],
            ensemble.mlp.predict_proba(standardized)[:, 1],
            ensemble.forest.predict_proba(standardized)[:, 1],
        ]
    )

    probabilities = EnsembleClassifier(ensemble.to_weights()).predict_probabilities(features)

    assert probabilities == pytest.approx(expected, abs=1e-4)


def test_too_few_boundaries_are_rejected_with_their_count():
    data = LabelledFeatures(np.zeros((100, 5), np.float32), np.arange(100) < 19)
    with pytest.raises(LabelError, match="19 positive and 81 negative"):
        train_ensemble(data, HYPERPARAMETERS, seed=0)
