"""The turn-taking measures, on constructed detections."""

import numpy as np
import pytest

from benchmarks.support.detection import Detection, SpeechEvent
from benchmarks.support.turn_metrics import score_turns

TURNS = np.array([[2.0, 4.0], [6.0, 8.0]])


def score_utterances(*utterances):
    """Score (start, end) pairs whose starts are emitted 0.1 s late, and stops 0.4 s late."""
    starts = [SpeechEvent(start, start + 0.1) for start, _ in utterances]
    stops = [SpeechEvent(end, end + 0.4) for _, end in utterances]
    return score_turns(Detection(starts, stops), TURNS)


def test_start_delay_is_from_turn_start_to_emission_of_first_start():
    scores = score_utterances((1.95, 2.5), (3.0, 4.0), (6.2, 8.0))
    assert scores.start_delays == pytest.approx([0.05, 0.3])


def test_start_delay_is_undefined_for_missed_turn():
    assert np.isnan(score_utterances((6.0, 8.0)).start_delays).tolist() == [True, False]


def test_start_delay_is_undefined_if_earlier_utterance_is_open():
    scores = score_utterances((2.0, 6.5), (7.0, 8.0))
    assert np.isnan(scores.start_delays).tolist() == [False, True]


def test_stop_delay_is_from_turn_end_to_emission_of_next_stop():
    assert score_utterances((2.0, 4.1), (6.0, 7.9)).stop_delays == pytest.approx([0.5, 0.3])


def test_stop_delay_is_undefined_if_utterance_continues_into_next_turn():
    assert np.isnan(score_utterances((2.0, 8.0)).stop_delays).tolist() == [True, False]


def test_start_between_turns_is_false():
    assert score_utterances((2.0, 4.0), (5.0, 5.2), (5.9, 8.0)).false_start_count == 1


def test_second_start_in_turn_is_split():
    assert score_utterances((2.0, 2.5), (3.0, 4.0), (6.0, 8.0)).split_count == 1


@pytest.mark.parametrize(("end", "expected_count"), [(4.0, 1), (8.0, 0)])
def test_turn_without_start_is_missed_unless_utterance_is_open(end, expected_count):
    assert score_utterances((2.0, end)).missed_count == expected_count
