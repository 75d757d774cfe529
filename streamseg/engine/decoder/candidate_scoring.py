"""Turns a boundary candidate into the probability that it is a true boundary."""

import numpy as np

from streamseg.arrays import Float64Array
from streamseg.engine.grid import FRAMES_PER_STEP
from streamseg.engine.jit import subroutine
from streamseg.engine.parameters import DecoderParameters
from streamseg.engine.records import Record, create_record
from streamseg.engine.scores import (
    PHONE_TIER,
    SYLLABLE_TIER,
    VOTING_RULES,
    WORD_TIER,
    Scores,
    StepScores,
    combine_probabilities,
    find_candidates,
)
from streamseg.engine.vector_math import logit, sigmoid
from streamseg.settings import Voting


class CandidateScorer(Record):
    """The weights from `DecoderParameters`, and one stream's phone rate."""

    phone_bias: float
    phone_peak_weight: float
    phone_ward_weight: float
    phone_rate_weight: float
    phone_rate_offset: float
    phone_rate_time_constant_frames: float
    syllable_bias: float
    syllable_peak_weight: float
    voting_rule: int
    #: The decaying sum of the phone candidates' probabilities, and the position that it is for.
    phone_rate: float
    phone_rate_position: float


def create_candidate_scorer(parameters: DecoderParameters, voting: Voting) -> CandidateScorer:
    """Return a scorer for the start of a stream, which combines word votes by `voting`."""
    return create_record(
        CandidateScorer,
        parameters,
        voting_rule=VOTING_RULES.index(voting),
        phone_rate=0.0,
        phone_rate_position=0.0,
    )


@subroutine
def score_candidate(scorer: CandidateScorer, scores: StepScores, tier: int, step_end: int) -> float:
    """Return the score, from 0 to 1, of the candidate of `tier` in the step before `step_end`.

    Call it once for each phone candidate, in order, because it updates the phone rate.
    """
    if tier == WORD_TIER:
        return combine_probabilities(scores.word_votes, scorer.voting_rule)
    if tier == SYLLABLE_TIER:
        peak_log_odds = logit(float(scores.candidate_probabilities[SYLLABLE_TIER]))
        return sigmoid(scorer.syllable_bias + scorer.syllable_peak_weight * peak_log_odds)
    peak_log_odds, ward_log_ratio, log_rate = _advance_phone_features(scorer, scores, step_end)
    return sigmoid(
        scorer.phone_bias
        + scorer.phone_peak_weight * peak_log_odds
        + scorer.phone_ward_weight * ward_log_ratio
        + scorer.phone_rate_weight * log_rate
    )


def compute_phone_features(scores: Scores, parameters: DecoderParameters) -> Float64Array:
    """Return what the phone weights multiply, (candidates, 3), for a whole stream's `scores`.

    The columns are the peak's log odds, Ward's log ratio, and the log of the phone rate.
    """
    scorer = create_candidate_scorer(parameters, "soft")
    rows = [
        _advance_phone_features(scorer, scores[step], FRAMES_PER_STEP * (step + 1))
        for step in find_candidates(scores, PHONE_TIER).step_indices
    ]
    return np.array(rows, np.float64).reshape(-1, 3)


@subroutine
def _advance_phone_features(
    scorer: CandidateScorer, scores: StepScores, step_end: int
) -> tuple[float, float, float]:
    """Return the features of the step's phone candidate, and add it to the phone rate.

    The rate is a feature because in slow speech a weak peak more often lies inside one phone.
    """
    probability = scores.candidate_probabilities[PHONE_TIER]
    position = step_end - float(scores.candidate_lags[PHONE_TIER])
    exponent = (scorer.phone_rate_position - position) / scorer.phone_rate_time_constant_frames
    phone_rate = scorer.phone_rate * np.exp(exponent)
    scorer.phone_rate = phone_rate + probability
    scorer.phone_rate_position = position
    log_rate = np.log(phone_rate + scorer.phone_rate_offset)
    return logit(float(probability)), float(scores.ward_log_ratio), log_rate
