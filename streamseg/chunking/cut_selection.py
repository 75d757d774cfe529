"""Selection of the point at which to cut a long utterance, with the least harm to recognition.

A cut at a false boundary destroys a word, and a boundary with score 0.85 is false far more often
than one with score 0.95. Boundaries are therefore compared by their log-odds, and the chunk's
length only breaks near ties. The signal level is not used: a dip is as likely to be the closure
of a stop consonant inside a word.
"""

import math
from collections.abc import Sequence

from streamseg.events import Boundary

#: The score of a cut in the middle of a pause, in log-odds.
PAUSE_SCORE = 5.0
#: The maximum score of a cut between two adjacent words.
MAX_LOG_ODDS = 4.0
#: The floor of both probabilities in the odds, which keeps the logarithm finite.
MIN_PROBABILITY = 1e-3
#: A chunk under this fraction of the maximum length gives a recognizer too little context.
MIN_LENGTH_FRACTION = 0.25
SHORT_CHUNK_PENALTY = 6.0


def select_cut(word_boundaries: Sequence[Boundary], start: int, limit: int) -> int:
    """Select the sample at which to end a chunk.

    Args:
        word_boundaries: the word boundaries in order, from the last one at or before `start`.
        start: the index of the chunk's first sample.
        limit: the largest permitted end.

    Returns:
        An index in (start, limit]: the middle of a pause, a boundary between two words, or
        `limit` if there is neither.
    """
    boundaries = [boundary for boundary in word_boundaries if boundary.sample <= limit]
    next_samples = [*(boundary.sample for boundary in boundaries[1:]), limit]
    score_by_cut = {limit: -math.inf}
    for boundary, next_sample in zip(boundaries, next_samples, strict=False):
        if boundary.edge == "start":
            continue
        cut = boundary.sample
        if boundary.edge == "end":
            if boundary.sample <= start and next_sample < limit:
                continue  # The previous chunk already ended in this pause.
            cut = (max(boundary.sample, start) + next_sample) // 2
        if cut > start:
            score_by_cut[cut] = _compute_cut_score(boundary, (cut - start) / (limit - start))
    return max(score_by_cut, key=score_by_cut.__getitem__)


def _compute_cut_score(boundary: Boundary, length_fraction: float) -> float:
    """Score a cut that leaves a chunk of `length_fraction` times the maximum length."""
    if boundary.edge == "end":
        log_odds = PAUSE_SCORE
    else:
        odds = max(boundary.score, MIN_PROBABILITY) / max(1 - boundary.score, MIN_PROBABILITY)
        log_odds = min(math.log(odds), MAX_LOG_ODDS)
    penalty = SHORT_CHUNK_PENALTY if length_fraction < MIN_LENGTH_FRACTION else 0.0
    return log_odds + math.log(length_fraction) - penalty
