"""The stage in which the ensemble classifies each word candidate."""

import math

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.features import prosody
from streamseg.engine.grid import FRAME_SAMPLES, FRAMES_PER_STEP, LAG_COUNT, STEP_SAMPLES
from streamseg.engine.jit import kernel
from streamseg.engine.models.ensemble import EnsembleClassifier
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    NEAR_WORD_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
    Posteriors,
)
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.scores import WORD_TIER, Scores, StepScores
from streamseg.engine.vector_math import logit

# A candidate's features, in order: the log odds of these outputs at these offsets in frames; the
# log of the distance from the previous candidate, and that one's probability; and the prosodic
# features of one window on each side.
_PROBABILITY_FEATURES = np.array(
    [(WORD_BOUNDARY_OUTPUT, offset) for offset in range(-4, 5)]
    + [(NEAR_WORD_BOUNDARY_OUTPUT, offset) for offset in range(-4, 5, 2)]
    + [(IN_WORD_OUTPUT, offset) for offset in (-4, 0, 4)]
)
_DISTANCE_INDEX = len(_PROBABILITY_FEATURES)
_PREVIOUS_PROBABILITY_INDEX = _DISTANCE_INDEX + 1
_FIRST_PROSODY_INDEX = _DISTANCE_INDEX + 2
_MAX_DISTANCE_FRAMES = 100.0
#: Where the two prosody windows end, in frames after the candidate.
_WINDOW_END_OFFSETS = (-1, 3)

FEATURE_COUNT = _FIRST_PROSODY_INDEX + len(_WINDOW_END_OFFSETS) * prosody.FEATURE_COUNT

_CONTEXT_SAMPLES = prosody.CONTEXT_SAMPLES + LAG_COUNT * FRAME_SAMPLES


class _ExtractorState(Record):
    shift_frames: float
    #: The present lag of the previous candidate, and its probability.
    previous_lag: float
    previous_probability: float


class WordFeatureExtractor:
    """Computes the ensemble's input for one stream's word candidates.

    Args:
        shift_frames: what the peak picker subtracted from each candidate's lag.
    """

    def __init__(self, shift_frames: float) -> None:
        self._audio = ContextBuffer(_CONTEXT_SAMPLES)
        state = create_record(_ExtractorState, shift_frames=shift_frames, previous_lag=math.inf)
        self._state = get_reference(state)

    def extract_features(self, posteriors: Posteriors, scores: Scores) -> Float32Array:
        """Return (candidates, FEATURE_COUNT), for the steps of `scores` with a word candidate."""
        audio = self._audio.append(posteriors.audio)
        return _extract_features(audio, posteriors.frame_probabilities, scores, self._state)


class WordEnsembleStage:
    """Runs `ensemble` on one stream's word candidates; see `WordFeatureExtractor`."""

    def __init__(self, ensemble: EnsembleClassifier, shift_frames: float) -> None:
        self._ensemble = ensemble
        self._extractor = WordFeatureExtractor(shift_frames)

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set `word_votes` at each step that has a word candidate."""
        features = self._extractor.extract_features(posteriors, scores)
        if len(features):
            _store_votes(self._ensemble.predict_probabilities(features), scores)


@kernel
def _extract_features(
    audio: Float32Array,
    probabilities: Float32Array,
    scores: Scores,
    state_reference: Reference[_ExtractorState],
) -> Float32Array:
    state = state_reference[0]
    features = np.empty((len(scores), FEATURE_COUNT), np.float32)
    candidate_count = 0
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        state.previous_lag += FRAMES_PER_STEP
        if step_scores.candidate_probabilities[WORD_TIER] == 0:
            continue
        row = features[candidate_count]
        candidate_count += 1
        peak_lag = step_scores.candidate_lags[WORD_TIER] + state.shift_frames
        for index in range(len(_PROBABILITY_FEATURES)):
            output = _PROBABILITY_FEATURES[index, 0]
            lag = min(int(peak_lag + 0.5) - _PROBABILITY_FEATURES[index, 1], LAG_COUNT - 1)
            row[index] = logit(float(probabilities[step, output, lag]))
        row[_DISTANCE_INDEX] = np.log(min(state.previous_lag - peak_lag, _MAX_DISTANCE_FRAMES))
        row[_PREVIOUS_PROBABILITY_INDEX] = state.previous_probability
        state.previous_lag = peak_lag
        state.previous_probability = step_scores.candidate_probabilities[WORD_TIER]
        step_end = _CONTEXT_SAMPLES + STEP_SAMPLES * (step + 1)
        for side in range(len(_WINDOW_END_OFFSETS)):
            window_end = step_end - int((peak_lag - _WINDOW_END_OFFSETS[side]) * FRAME_SAMPLES)
            prosody.store_window_features(
                audio[window_end - prosody.CONTEXT_SAMPLES : window_end],
                row[_FIRST_PROSODY_INDEX + side * prosody.FEATURE_COUNT :],
            )
    return features[:candidate_count]


@kernel
def _store_votes(votes: Float32Array, scores: Scores) -> None:
    candidate_index = 0
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        if step_scores.candidate_probabilities[WORD_TIER] > 0:
            for classifier in range(votes.shape[1]):
                step_scores.word_votes[classifier] = votes[candidate_index, classifier]
            candidate_index += 1
