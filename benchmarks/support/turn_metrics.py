"""Scores of a voice activity detector on the turn-taking dataset.

A start belongs to a turn if its reported time is between `START_TOLERANCE_SECONDS` before the
turn's start and the turn's end. Delays are in seconds of audio consumed, so they exclude CPU time.

- False start: a start that belongs to no turn.
- Split: each start of a turn after its first.
- Missed turn: a turn that has no start, and does not begin inside an open utterance.
- Start delay: from a turn's start until its first start is emitted. It is undefined if the turn
  is missed, or if an earlier utterance was still open at the turn's start.
- Stop delay: from a turn's end until the next stop is emitted. It is undefined if that takes
  `SENTENCE_GAP_SECONDS` or more, by when the next turn may have begun.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from benchmarks.support.detection import CHUNK_SECONDS, Detection
from benchmarks.support.tables import Row, format_percentiles_ms
from benchmarks.support.turn_taking import SENTENCE_GAP_SECONDS
from streamseg.arrays import Float64Array
from streamseg.evaluation.metrics import compute_inside_mask

START_TOLERANCE_SECONDS = 0.2
#: The column names of `format_turn_scores`.
TURN_SCORE_HEADER = [
    "Start delay, median / 90%, ms",
    "Stop delay, median / 90%, ms",
    "False starts",
    "Splits",
    "Missed",
]


@dataclass(frozen=True)
class TurnScores:
    """The module's measures. Delays are shaped (turns,), and are NaN where they are undefined."""

    start_delays: Float64Array
    stop_delays: Float64Array
    false_start_count: int
    split_count: int
    missed_count: int


def score_turns(detection: Detection, turns: Float64Array) -> TurnScores:
    """Score `detection` against the starts and ends of `turns`, shaped (turns, 2), in seconds."""
    turn_starts, turn_ends = turns.T
    start_times = np.array([start.time for start in detection.starts])
    # The final infinity stands for "no such event", so that every search result is a valid index.
    start_emit_times = np.array([*(start.emit_time for start in detection.starts), np.inf])
    stop_emit_times = np.array([*(stop.emit_time for stop in detection.stops), np.inf])

    # The starts of turn i have the indices first_start[i] to first_start[i] + start_counts[i] - 1.
    first_start = start_times.searchsorted(turn_starts - START_TOLERANCE_SECONDS)
    start_counts = start_times.searchsorted(turn_ends, side="right") - first_start
    has_start = start_counts > 0
    earlier_stop_counts = stop_emit_times.searchsorted(turn_starts)
    is_already_open = first_start > earlier_stop_counts

    start_delays = start_emit_times[first_start] - turn_starts
    stop_delays = stop_emit_times[stop_emit_times.searchsorted(turn_ends)] - turn_ends
    return TurnScores(
        start_delays=np.where(has_start & ~is_already_open, start_delays, np.nan),
        stop_delays=np.where(stop_delays < SENTENCE_GAP_SECONDS, stop_delays, np.nan),
        false_start_count=len(start_times) - int(start_counts.sum()),
        split_count=int((start_counts[has_start] - 1).sum()),
        missed_count=int((~has_start & ~is_already_open).sum()),
    )


def pool_turn_scores(scores: Sequence[TurnScores]) -> TurnScores:
    """Concatenate the delays and sum the counts of several recordings."""
    return TurnScores(
        start_delays=np.concatenate([score.start_delays for score in scores]),
        stop_delays=np.concatenate([score.stop_delays for score in scores]),
        false_start_count=sum(score.false_start_count for score in scores),
        split_count=sum(score.split_count for score in scores),
        missed_count=sum(score.missed_count for score in scores),
    )


def format_turn_scores(scores: TurnScores) -> Row:
    """Return the cells under `TURN_SCORE_HEADER`. Percentiles exclude undefined delays."""
    delay_cells = [
        format_percentiles_ms(delays[np.isfinite(delays)], [50, 90])
        for delays in (scores.start_delays, scores.stop_delays)
    ]
    return [*delay_cells, scores.false_start_count, scores.split_count, scores.missed_count]


def compute_frame_error(detection: Detection, turns: Float64Array) -> float:
    """Return the equal error rate of the chunk probabilities against "inside a turn"."""
    chunk_centres = (np.arange(len(detection.probabilities)) + 0.5) * CHUNK_SECONDS
    is_inside_turn = compute_inside_mask(chunk_centres, turns)
    false_positive_rates, true_positive_rates, _ = roc_curve(
        is_inside_turn, detection.probabilities
    )
    rate_differences = false_positive_rates - (1 - true_positive_rates)
    return float(np.interp(0, rate_differences, false_positive_rates))
