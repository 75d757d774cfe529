"""The stage that classifies the phone that starts at each step's boundary."""

from collections.abc import Sequence

import numpy as np

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.parameters import PhoneLabelParameters
from streamseg.engine.posteriors import PHONE_BOUNDARY_OUTPUT, Posteriors
from streamseg.engine.scores import PHONE_TIER, SEARCH_FRAMES, Scores, StepScores
from streamseg.engine.vector_math import approximate_negative_exp, copy_vector


class PhoneClassifier:
    """Sums the posteriors after a boundary, each weighted by the chance that the phone continues.

    Args:
        parameters: how that chance is estimated.
        phone_lags: the lag of each row of the front end's phone logits.
        class_count: the number of classes that have labels, silence included.
        lookahead_frames: of the phone tier.
    """

    def __init__(
        self,
        parameters: PhoneLabelParameters,
        phone_lags: Sequence[int],
        class_count: int,
        lookahead_frames: int,
    ) -> None:
        self._end_probability_sum = parameters.end_probability_sum
        self._onset_frames = parameters.onset_frames
        self._phone_lags = np.array(phone_lags)
        self._max_lag = lookahead_frames + SEARCH_FRAMES
        #: By lag, the latest logits of each frame.
        self._frame_logits = np.zeros((LAG_COUNT, class_count), np.float32)

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set `phone_class` at every step."""
        _classify_phones(
            posteriors.frame_probabilities,
            posteriors.phone_logits,
            scores,
            self._frame_logits,
            self._phone_lags,
            self._max_lag,
            self._onset_frames,
            self._end_probability_sum,
        )


@kernel
def _classify_phones(
    probabilities: Float32Array,
    phone_logits: Float32Array,
    scores: Scores,
    frame_logits: Float32Array,
    phone_lags: Int64Array,
    max_lag: int,
    onset_frames: int,
    end_probability_sum: float,
) -> None:
    class_count = frame_logits.shape[1]
    posterior_sums = np.empty(class_count, np.float32)
    scratch = np.empty(class_count, np.float32)
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        for lag in range(max_lag, FRAMES_PER_STEP, -1):
            copy_vector(frame_logits[lag - FRAMES_PER_STEP], frame_logits[lag])
        for row in range(len(phone_lags)):
            copy_vector(phone_logits[step, row, :class_count], frame_logits[phone_lags[row]])
        # With no candidate, the decoder may still force a start, at `max_lag`.
        has_candidate = step_scores.candidate_probabilities[PHONE_TIER] > 0
        start_lag = int(step_scores.candidate_lags[PHONE_TIER]) if has_candidate else max_lag
        for phone_class in range(class_count):
            posterior_sums[phone_class] = 0
        end_probability = 0.0
        for lag in range(start_lag, min(phone_lags[1], start_lag) - 1, -1):
            if lag <= start_lag - onset_frames:
                boundary_probability = probabilities[step, PHONE_BOUNDARY_OUTPUT, lag]
                end_probability += boundary_probability / end_probability_sum
            weight = max(1 - end_probability, 0.0)
            _add_weighted_softmax(frame_logits[lag], weight, posterior_sums, scratch)
        step_scores.phone_class = np.int32(_find_most_probable_phone(posterior_sums))


@subroutine
def _add_weighted_softmax(
    logits: Float32Array, weight: float, sums: Float32Array, scratch: Float32Array
) -> None:
    max_logit = logits[0]
    for index in range(len(logits)):
        max_logit = max(max_logit, logits[index])
    total = np.float32(0)
    for index in range(len(logits)):
        scratch[index] = approximate_negative_exp(max_logit - logits[index])
        total += scratch[index]
    for index in range(len(logits)):
        sums[index] += scratch[index] * np.float32(weight / total)


@subroutine
def _find_most_probable_phone(posteriors: Float32Array) -> int:
    """Return the best class other than silence, which is class 0; or 0 if there is no other."""
    best_class = 0
    for phone_class in range(1, len(posteriors)):
        if best_class == 0 or posteriors[phone_class] > posteriors[best_class]:
            best_class = phone_class
    return best_class
