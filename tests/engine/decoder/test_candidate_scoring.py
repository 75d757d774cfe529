import numpy as np
import pytest

from streamseg.engine.decoder.candidate_scoring import compute_phone_features
from streamseg.engine.scores import PHONE_TIER, create_scores
from tests.engine.decoder.support import PARAMETERS


def test_phone_features_are_log_odds_ward_ratio_and_log_rate():
    scores = create_scores(60)
    # Two candidates, one time constant apart.
    scores["candidate_probabilities"][[9, 59], PHONE_TIER] = 0.5
    scores["candidate_lags"][:, PHONE_TIER] = 12
    scores["ward_log_ratio"][59] = 1.5
    expected = [[0, 0, np.log(2)], [0, 1.5, np.log(2 + 0.5 / np.e)]]
    assert compute_phone_features(scores, PARAMETERS) == pytest.approx(np.array(expected))
