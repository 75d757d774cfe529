"""Turn-taking on read sentences: the live presets beside Silero VAD.

Both detectors are fed 32 ms chunks. Silero VAD's pause is the preset's default `speech.hangover`.
`benchmarks.support.turn_metrics` defines the measures.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.support.detection import Detection, detect_speech
from benchmarks.support.silero import SileroModel, decode_probabilities
from benchmarks.support.tables import Row, print_table
from benchmarks.support.turn_metrics import (
    TURN_SCORE_HEADER,
    TurnScores,
    compute_frame_error,
    format_turn_scores,
    pool_turn_scores,
    score_turns,
)
from benchmarks.support.turn_taking import build_conditions, parse_stride_argument
from streamseg import preset_settings
from streamseg.arrays import Float64Array

#: `accurate` emits events only once in each `accurate.hop`, too seldom for turn-taking.
LIVE_PRESETS = ("default", "low-latency")


class DetectorResult(NamedTuple):
    """One detector's results. Each list has one item for each acoustic condition."""

    name: str
    pause_seconds: float
    scores: list[TurnScores]
    frame_errors: list[float]


def score_detector(
    name: str, pause_seconds: float, detections: list[Detection], turns: Float64Array
) -> DetectorResult:
    """Score one detection for each condition against the `turns` that the conditions share."""
    scores = [score_turns(detection, turns) for detection in detections]
    frame_errors = [compute_frame_error(detection, turns) for detection in detections]
    return DetectorResult(name, pause_seconds, scores, frame_errors)


def format_result(result: DetectorResult) -> Row:
    """Return the scores pooled over the conditions, then each condition's frame error."""
    return [
        result.name,
        f"{result.pause_seconds} s",
        *format_turn_scores(pool_turn_scores(result.scores)),
        fmean(result.frame_errors),
        " / ".join(f"{100 * error:.1f}" for error in result.frame_errors),
    ]


def format_start_delays(preset: DetectorResult, peer: DetectorResult) -> list[Row]:
    """Return both median start delays and the mean difference, by condition and pooled.

    Only turns in which both delays are defined count, so all rows cover the same turns. The
    difference is a mean because each turn's is a whole number of chunks.
    """
    pairs = list(zip(preset.scores, peer.scores, strict=True))
    pairs.append((pool_turn_scores(preset.scores), pool_turn_scores(peer.scores)))
    preset_row: Row = [f"{preset.name}, median"]
    peer_row: Row = [f"{peer.name} with a {peer.pause_seconds} s pause, median"]
    difference_row: Row = [f"{preset.name} minus {peer.name}, mean"]
    count_row: Row = ["Turns compared"]
    for preset_scores, peer_scores in pairs:
        differences = preset_scores.start_delays - peer_scores.start_delays
        is_defined = np.isfinite(differences)
        preset_row.append(round(1000 * np.median(preset_scores.start_delays[is_defined])))
        peer_row.append(round(1000 * np.median(peer_scores.start_delays[is_defined])))
        difference_row.append(round(1000 * np.mean(differences[is_defined])))
        count_row.append(is_defined.sum())
    return [preset_row, peer_row, difference_row, count_row]


def main() -> None:
    """Print the turn-taking scores, and the start delays by condition."""
    conditions = build_conditions(parse_stride_argument(__doc__))
    signals = [recording.samples for recording in conditions.values()]
    turns = conditions["clean"].turns
    silero = SileroModel()
    silero_probabilities = [silero.compute_probabilities(samples) for samples in signals]

    score_rows = []
    start_delay_rows = []
    for preset in LIVE_PRESETS:
        settings = preset_settings(preset)
        pause = settings.speech.hangover
        detections = [detect_speech(samples, settings) for samples in signals]
        peer_detections = [
            decode_probabilities(probabilities, pause_seconds=pause, padding_seconds=0)
            for probabilities in silero_probabilities
        ]
        result = score_detector(f"`{preset}`", pause, detections, turns)
        peer_result = score_detector("Silero VAD", pause, peer_detections, turns)
        score_rows += [format_result(result), format_result(peer_result)]
        start_delay_rows += format_start_delays(result, peer_result)

    header = ["Detector", "Pause", *TURN_SCORE_HEADER, "Frame error", " / ".join(conditions)]
    print_table(f"All {len(turns) * len(conditions)} turns", header, score_rows)
    print_table("Start delay, ms", ["Detector", *conditions, "all"], start_delay_rows)


if __name__ == "__main__":
    main()
