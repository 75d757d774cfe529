"""The input of the decoder: one record of scores for each 20 ms step.

Scores are a plain array, so they can be computed once, edited or stored, and decoded many times.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Float64Array, Int64Array
from streamseg.engine.grid import FRAMES_PER_SECOND, FRAMES_PER_STEP, LAG_COUNT, convert_to_frames
from streamseg.engine.jit import subroutine
from streamseg.engine.records import Record, get_dtype
from streamseg.settings import Settings, Voting

# The indices of the unit tiers, which lie inside speech, in the order in which they are decoded.
PHONE_TIER = 0
WORD_TIER = 1
SYLLABLE_TIER = 2
UNIT_TIER_COUNT = 3

#: The classifiers of the word ensemble, in the order of `StepScores.word_votes`.
CLASSIFIER_NAMES = ("svm", "network", "forest")
CLASSIFIER_COUNT = len(CLASSIFIER_NAMES)
#: Kernels take a voting rule as its index here.
VOTING_RULES: tuple[Voting, ...] = ("soft", "hard", "any")
_SOFT_VOTING = VOTING_RULES.index("soft")
_HARD_VOTING = VOTING_RULES.index("hard")

#: Peaks are searched from a tier's lookahead to this many frames beyond it. That is one frame more
#: than a step covers, so that a peak that moves between two steps is not missed.
SEARCH_FRAMES = FRAMES_PER_STEP
#: The most by which a candidate's lag exceeds the lookahead; interpolation adds half a frame.
MAX_CANDIDATE_DELAY_FRAMES = SEARCH_FRAMES + 0.5


class StepScores(Record):
    """The scores of one step."""

    #: By lag, the probability that the frame is inside a word.
    in_word_probabilities: Annotated[Float32Array, np.float32, LAG_COUNT]
    #: By unit tier, the lag and the probability of a boundary candidate; 0 if there is none.
    candidate_lags: Annotated[Float32Array, np.float32, UNIT_TIER_COUNT]
    candidate_probabilities: Annotated[Float32Array, np.float32, UNIT_TIER_COUNT]
    #: For the phone candidate, log(the cost at which Ward's method removes it / the cut).
    ward_log_ratio: np.float32
    #: For the word candidate, each classifier's probability.
    word_votes: Annotated[Float32Array, np.float32, CLASSIFIER_COUNT]
    #: The class of the phone that would start at this step's boundary; 0 if it is unknown.
    phone_class: np.int32
    #: Whether the noise gate rules out speech.
    is_gated: bool


#: An array of `StepScores`, shaped (steps,).
type Scores = NDArray[np.void]

_SCORES_DTYPE = get_dtype(StepScores)


class Candidates(NamedTuple):
    """One tier's boundary candidates. Each array is shaped (candidates,)."""

    step_indices: Int64Array
    #: In seconds from the start of the stream.
    times: Float64Array
    probabilities: Float64Array


def create_scores(step_count: int) -> Scores:
    """Return scores of zero, which describe silence, for `step_count` steps."""
    return np.zeros(step_count, _SCORES_DTYPE)


def find_candidates(scores: Scores, tier: int) -> Candidates:
    """Return the candidates of the unit tier `tier`, in scores that start with their stream."""
    probabilities = scores["candidate_probabilities"][:, tier]
    step_indices = np.flatnonzero(probabilities)
    positions = FRAMES_PER_STEP * (step_indices + 1) - scores["candidate_lags"][step_indices, tier]
    times = positions / FRAMES_PER_SECOND
    return Candidates(step_indices, times, probabilities[step_indices].astype(float))


def get_lookahead_frames(settings: Settings) -> list[int]:
    """Return the lookahead of each unit tier, in frames. Syllables share that of words."""
    word_lookahead = convert_to_frames(settings.word.lookahead)
    return [convert_to_frames(settings.phone.lookahead), word_lookahead, word_lookahead]


@subroutine
def combine_probabilities(votes: Float32Array, voting_rule: int) -> float:
    """Return the mean ("soft"), median ("hard") or maximum ("any") of three probabilities.

    The median exceeds a threshold exactly when a majority of the classifiers does.
    """
    low = min(votes[0], votes[1])
    high = max(votes[0], votes[1])
    if voting_rule == _SOFT_VOTING:
        return float((low + high + votes[2]) / 3)
    if voting_rule == _HARD_VOTING:
        return float(max(low, min(high, votes[2])))
    return float(max(high, votes[2]))
