"""The measures on meetings, and their floors for the speech tier."""

import pytest

from benchmarks import meetings
from benchmarks.support.detection import Detection, SpeechEvent
from streamseg import preset_settings
from streamseg.annotations.intervals import Interval
from tests.support import requirements

OVERLAPPING_TURNS = [Interval(2.0, 6.0), Interval(3.0, 8.0)]
BELOW_RELEASE_0_1_0 = pytest.mark.xfail(
    raises=AssertionError, strict=True, reason="the bundled model scores lower than that of 0.1.0"
)


@pytest.fixture(scope="module")
def default_scores():
    return meetings.score_streamseg(preset_settings())


def build_detection(start, end):
    """Return one utterance whose stop is emitted 0.4 s after `end`."""
    return Detection([SpeechEvent(start, start)], [SpeechEvent(end, end + 0.4)])


@pytest.mark.parametrize(
    ("start", "end", "expected_count"),
    [(1.0, 1.7, 1), (1.0, 1.8, 0), (1.0, 9.0, 0), (8.2, 9.0, 0), (8.3, 9.0, 1)],
)
def test_utterance_is_false_only_outside_the_collar_of_every_turn(start, end, expected_count):
    detection = build_detection(start, end)
    assert meetings.count_false_utterances(detection, OVERLAPPING_TURNS) == expected_count


@pytest.mark.parametrize(
    ("end", "expected_count"), [(1.85, 0), (1.95, 1), (4.0, 1), (7.45, 1), (7.55, 0)]
)
def test_stop_counts_once_if_emitted_between_the_margins_of_a_turn(end, expected_count):
    detection = build_detection(1.0, end)
    assert meetings.count_mid_turn_stops(detection, OVERLAPPING_TURNS) == expected_count


@requirements.corpus
def test_speech_f1_at_default_settings_meets_floor(default_scores):
    assert 100 * default_scores.frame_counts.f1 >= 87.5


@requirements.corpus
def test_false_utterance_count_at_default_settings_is_within_limit(default_scores):
    assert default_scores.false_utterance_count <= 9


@requirements.corpus
def test_mid_turn_stop_count_at_default_settings_is_within_limit(default_scores):
    assert default_scores.mid_turn_stop_count <= 28


@requirements.corpus
@pytest.mark.parametrize(
    ("preset", "floor"),
    [
        ("default", 90.7),
        ("low-latency", 90.7),
        ("paper", 83.5),
        pytest.param("default", 93.5, marks=BELOW_RELEASE_0_1_0),
        pytest.param("low-latency", 93.5, marks=BELOW_RELEASE_0_1_0),
    ],
)
def test_speech_f1_with_900_ms_hangover_meets_floor(preset, floor):
    settings = preset_settings(preset, {"speech": {"hangover": 0.9}})
    assert 100 * meetings.score_streamseg(settings).frame_counts.f1 >= floor
