"""The first stage: copies the in-word probabilities, and picks boundary candidates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Float32Array
from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.parameters import PeakParameters
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    PHONE_BOUNDARY_OUTPUT,
    SYLLABLE_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
    Posteriors,
)
from streamseg.engine.records import Record, create_record, get_dtype
from streamseg.engine.scores import (
    CLASSIFIER_COUNT,
    PHONE_TIER,
    SEARCH_FRAMES,
    WORD_TIER,
    Scores,
    StepScores,
)

_OUTPUT_BY_TIER = (PHONE_BOUNDARY_OUTPUT, WORD_BOUNDARY_OUTPUT, SYLLABLE_BOUNDARY_OUTPUT)


class _TierState(Record):
    lookahead_frames: int
    radius_frames: int
    min_probability: float
    shift_frames: float
    duplicate_margin_frames: float
    #: The present lag of the previous candidate.
    previous_lag: float


class PeakPicker:
    """Makes each local maximum of a boundary probability a candidate, at its tier's lookahead.

    Args:
        parameters: the radii and minimum heights.
        lookahead_frames: of the first unit tiers. Any further tier gets no candidates.
    """

    def __init__(self, parameters: PeakParameters, lookahead_frames: Sequence[int]) -> None:
        self._tier_states = np.array(
            [
                _create_tier_state(parameters, tier, lookahead)
                for tier, lookahead in enumerate(lookahead_frames)
            ],
            get_dtype(_TierState),
        )

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set the in-word probabilities, the candidates, and votes that equal the word peak."""
        _pick_peaks(posteriors.frame_probabilities, scores, self._tier_states)


def _create_tier_state(parameters: PeakParameters, tier: int, lookahead_frames: int) -> _TierState:
    if tier == PHONE_TIER:
        radius_frames = parameters.phone_radius_frames
        min_probability = parameters.phone_min_probability
    else:
        radius_frames = parameters.word_radius_frames
        min_probability = parameters.word_min_probability
    return create_record(
        _TierState,
        parameters,
        lookahead_frames=lookahead_frames,
        radius_frames=radius_frames,
        min_probability=min_probability,
        previous_lag=math.inf,
    )


@kernel
def _pick_peaks(probabilities: Float32Array, scores: Scores, tier_states: NDArray[np.void]) -> None:
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        for lag in range(LAG_COUNT):
            step_scores.in_word_probabilities[lag] = probabilities[step, IN_WORD_OUTPUT, lag]
        for tier in range(len(tier_states)):
            state: _TierState = tier_states[tier]
            peak_lag, height = _find_next_peak(probabilities[step, _OUTPUT_BY_TIER[tier]], state)
            step_scores.candidate_lags[tier] = peak_lag - state.shift_frames
            step_scores.candidate_probabilities[tier] = height
        for classifier in range(CLASSIFIER_COUNT):
            step_scores.word_votes[classifier] = step_scores.candidate_probabilities[WORD_TIER]


@subroutine
def _find_next_peak(probabilities: Float32Array, state: _TierState) -> tuple[float, float]:
    """Return the lag and height of the oldest new peak at the lookahead, or zeros for none."""
    radius = state.radius_frames
    state.previous_lag += FRAMES_PER_STEP
    for lag in range(state.lookahead_frames + SEARCH_FRAMES, state.lookahead_frames - 1, -1):
        height = float(probabilities[lag])
        is_maximum = True
        for neighbor in range(max(lag - radius, 0), min(lag + radius + 1, LAG_COUNT)):
            is_maximum &= height >= probabilities[neighbor]
        if is_maximum and height >= state.min_probability:
            # The vertex of the parabola through the peak and its two neighbours.
            older = probabilities[lag + 1]
            newer = probabilities[lag - 1]
            peak_lag = lag + 0.5 * (older - newer) / (2 * height - older - newer + 1e-9)
            # The previous step's candidate appears again, slightly moved.
            if peak_lag < state.previous_lag - radius - state.duplicate_margin_frames:
                state.previous_lag = peak_lag
                return peak_lag, height
    return 0.0, 0.0
