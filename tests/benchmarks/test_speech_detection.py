"""Limits on the false positives and misses of the `default` preset's speech tier."""

import pytest

from benchmarks import speech_detection
from streamseg import preset_settings
from tests.support import requirements

pytestmark = requirements.corpus


@pytest.fixture(scope="module", params=speech_detection.DIGIT_PADDING_SECONDS)
def digit_miss_rates(request):
    padding_seconds = speech_detection.DIGIT_PADDING_SECONDS[request.param]
    return speech_detection.measure_digit_miss_rates(preset_settings(), padding_seconds)


def test_music_is_not_classified_as_speech():
    assert speech_detection.measure_music_speech_fraction(preset_settings()) <= 0.02


def test_telephone_tones_are_not_classified_as_speech():
    tones = speech_detection.generate_telephone_tones()
    assert speech_detection.measure_speech_fraction(tones, preset_settings()) <= 0.005


@pytest.mark.parametrize(("tier", "max_miss_rate"), [("speech", 0.007), ("word", 0.03)])
def test_digit_miss_rate_is_within_limit(digit_miss_rates, tier, max_miss_rate):
    assert digit_miss_rates[tier] <= max_miss_rate


def test_quiet_speech_recall_meets_floor():
    assert speech_detection.measure_quiet_speech_recall(preset_settings()) > 0.95
