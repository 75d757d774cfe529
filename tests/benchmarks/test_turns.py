"""Limits for the `default` preset on one sentence in eight of the turn-taking dataset."""

from statistics import fmean, median_high

import numpy as np
import pytest

from benchmarks import turns
from benchmarks.support.detection import detect_speech
from benchmarks.support.turn_metrics import pool_turn_scores
from benchmarks.support.turn_taking import build_conditions
from streamseg import preset_settings
from tests.support import requirements

pytestmark = requirements.corpus


@pytest.fixture(scope="module")
def detector_result():
    settings = preset_settings()
    conditions = build_conditions(stride=8)
    detections = [detect_speech(recording.samples, settings) for recording in conditions.values()]
    reference_turns = conditions["clean"].turns
    return turns.score_detector("default", settings.speech.hangover, detections, reference_turns)


@pytest.fixture(scope="module")
def pooled_scores(detector_result):
    return pool_turn_scores(detector_result.scores)


def test_median_start_delay_is_within_limit(pooled_scores):
    assert np.nanmedian(pooled_scores.start_delays) < 0.1


def test_median_stop_delay_is_within_limit(pooled_scores):
    delays = pooled_scores.stop_delays
    assert median_high(delays[np.isfinite(delays)]) < 0.455


def test_false_start_count_is_within_limit(pooled_scores):
    assert pooled_scores.false_start_count <= 8


def test_mean_frame_error_is_within_limit(detector_result):
    assert fmean(detector_result.frame_errors) < 0.06
