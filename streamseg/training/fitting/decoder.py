"""Fits the decoder's parameters, by computing the scores of examples once and replaying them.

Logistic regression calibrates the phone and syllable scores. Coordinate ascent then selects the
thresholds on the in-word probability. Last, the score of a forced edge is set to its precision.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from streamseg.arrays import Float64Array
from streamseg.engine.decoder.candidate_scoring import compute_phone_features
from streamseg.engine.grid import FRAMES_PER_SECOND, SAMPLE_RATE
from streamseg.engine.parameters import DecoderParameters
from streamseg.engine.posteriors import (
    PHONE_BOUNDARY_OUTPUT,
    SYLLABLE_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
)
from streamseg.engine.scores import PHONE_TIER, SYLLABLE_TIER, find_candidates
from streamseg.engine.vector_math import logit
from streamseg.evaluation.metrics import (
    Counts,
    compute_inside_mask,
    count_boundaries,
    count_frames,
    match_boundaries,
)
from streamseg.evaluation.replay import Replay
from streamseg.events import ALL_TIERS
from streamseg.model.assembly import build_acoustic_model
from streamseg.model.loading import Model
from streamseg.model.manifest import Manifest
from streamseg.offline import Segmentation
from streamseg.settings import Settings
from streamseg.training.data.dataset import TOLERANCE_SECONDS, Example

#: The values to try for each threshold on the in-word probability. The first wins a tie.
THRESHOLD_GRID = {
    "speech_continue_threshold": (0.5, 0.7, 0.8, 0.9, 0.96),
    "unit_continue_threshold": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "unit_start_threshold": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "forced_end_threshold": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    "forced_start_threshold": (0.8, 0.9, 0.95, 0.98, 0.995),
}
SEARCH_ROUND_COUNT = 2

# The names in `DecoderParameters` of a regression's bias, and then of each feature's weight.
_PHONE_WEIGHT_NAMES = ("phone_bias", "phone_peak_weight", "phone_ward_weight", "phone_rate_weight")
_SYLLABLE_WEIGHT_NAMES = ("syllable_bias", "syllable_peak_weight")
#: One correct and one incorrect observation, added so that a tiny corpus has both classes.
_PSEUDO_OBSERVATIONS = (True, False)


class _ScoredExample(NamedTuple):
    example: Example
    replay: Replay


def fit_decoder_parameters(
    model: Model, settings: Settings, examples: Iterable[Example]
) -> DecoderParameters:
    """Return the decoder's parameters for `model`, whose other parts must all be fitted."""
    scored_examples = [_score_example(model, settings, example) for example in examples]
    phone_weights = _fit_phone_weights(scored_examples, model.manifest.decoder)
    syllable_weights = _fit_syllable_weights(scored_examples)
    manifest = _replace_parameters(model.manifest, phone_weights | syllable_weights)
    manifest = _search_thresholds(manifest, settings, scored_examples)
    forced_score = _estimate_forced_edge_precision(manifest, settings, scored_examples)
    return _replace_parameters(manifest, {"forced_score": forced_score}).decoder


def _score_example(model: Model, settings: Settings, example: Example) -> _ScoredExample:
    acoustic_model = build_acoustic_model(model, settings, ALL_TIERS)
    return _ScoredExample(example, Replay.from_audio([example.audio], SAMPLE_RATE, acoustic_model))


def _replace_parameters(manifest: Manifest, values: dict[str, float]) -> Manifest:
    return manifest.model_copy(update={"decoder": manifest.decoder.model_copy(update=values)})


def _fit_phone_weights(
    scored_examples: Sequence[_ScoredExample], parameters: DecoderParameters
) -> dict[str, float]:
    features = []
    is_correct = []
    for example, replay in scored_examples:
        candidates = find_candidates(replay.scores, PHONE_TIER)
        features.append(compute_phone_features(replay.scores, parameters))
        is_correct.append(example.match_candidates(candidates, PHONE_BOUNDARY_OUTPUT))
    return _fit_logistic_regression(_PHONE_WEIGHT_NAMES, features, is_correct)


def _fit_syllable_weights(scored_examples: Sequence[_ScoredExample]) -> dict[str, float]:
    features = []
    is_correct = []
    for example, replay in scored_examples:
        candidates = find_candidates(replay.scores, SYLLABLE_TIER)
        peak_log_odds = np.array([logit(probability) for probability in candidates.probabilities])
        features.append(peak_log_odds[:, None])
        is_correct.append(example.match_candidates(candidates, SYLLABLE_BOUNDARY_OUTPUT))
    return _fit_logistic_regression(_SYLLABLE_WEIGHT_NAMES, features, is_correct)


def _fit_logistic_regression(
    names: Sequence[str], features: Sequence[Float64Array], is_correct: Sequence[NDArray[np.bool_]]
) -> dict[str, float]:
    """Return by `names` the bias and weights that give a candidate's log odds of being correct.

    For each example, `features` holds (candidates, features) and `is_correct` (candidates,).
    """
    pseudo_features = np.zeros((len(_PSEUDO_OBSERVATIONS), len(names) - 1))
    regression = LogisticRegression().fit(
        np.concatenate([*features, pseudo_features]),
        np.concatenate([*is_correct, _PSEUDO_OBSERVATIONS]),
    )
    weights = np.append(regression.intercept_, regression.coef_).round(4)
    return dict(zip(names, weights.tolist(), strict=True))


def _search_thresholds(
    manifest: Manifest, settings: Settings, scored_examples: Sequence[_ScoredExample]
) -> Manifest:
    objective = partial(_compute_objective, settings=settings, scored_examples=scored_examples)
    for _ in range(SEARCH_ROUND_COUNT):
        for name, values in THRESHOLD_GRID.items():
            trials = [_replace_parameters(manifest, {name: value}) for value in values]
            manifest = max(trials, key=objective)
    return manifest


def _compute_objective(
    manifest: Manifest, settings: Settings, scored_examples: Sequence[_ScoredExample]
) -> float:
    """Return the sum of the F1 scores of phone boundaries, word boundaries and in-word frames."""
    phone_counts = Counts()
    word_counts = Counts()
    frame_counts = Counts()
    for example, replay in scored_examples:
        result = replay.decode(manifest, settings)
        phone_counts += _count_matches(result.times("phone"), example, PHONE_BOUNDARY_OUTPUT)
        word_counts += _count_matches(result.times("word"), example, WORD_BOUNDARY_OUTPUT)
        frame_counts += _count_in_word_frames(result, example)
    return phone_counts.f1 + word_counts.f1 + frame_counts.f1


def _count_matches(times: Float64Array, example: Example, output: int) -> Counts:
    return count_boundaries(times, example.find_boundary_times(output), TOLERANCE_SECONDS[output])


def _count_in_word_frames(result: Segmentation, example: Example) -> Counts:
    frame_times = np.arange(len(example.frame_probabilities)) / FRAMES_PER_SECOND
    is_detected = compute_inside_mask(frame_times, result.intervals("word"))
    return count_frames(is_detected, example.is_in_word)


def _estimate_forced_edge_precision(
    manifest: Manifest, settings: Settings, scored_examples: Sequence[_ScoredExample]
) -> float:
    """Return the fraction of forced word edges that are correct, smoothed away from 0 and 1."""
    is_correct = list(_PSEUDO_OBSERVATIONS)
    tolerance_seconds = TOLERANCE_SECONDS[WORD_BOUNDARY_OUTPUT]
    for example, replay in scored_examples:
        result = replay.decode(manifest, settings)
        reference_times = example.find_boundary_times(WORD_BOUNDARY_OUTPUT)
        is_matched = match_boundaries(result.times("word"), reference_times, tolerance_seconds)
        scores = [boundary.score for boundary in result.boundaries if boundary.tier == "word"]
        is_forced = np.array(scores) == manifest.decoder.forced_score
        is_correct += is_matched[is_forced].tolist()
    return round(float(np.mean(is_correct)), 2)
