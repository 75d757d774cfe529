"""The `accurate` preset, with the real encoder, on a subset of TIMIT and EmoDB."""

import pytest

from benchmarks.support.datasets import load_dataset
from benchmarks.support.scoring import PHONES_20_MS, WORDS_50_MS, score_clips, segment_clips
from streamseg import preset_settings
from tests.support import requirements

pytestmark = [requirements.accurate, requirements.corpus]


@pytest.fixture(scope="module")
def clips():
    return [*load_dataset("timit")[::8], *load_dataset("emodb")[::12]]


@pytest.fixture(scope="module")
def accurate_results(clips):
    return segment_clips(clips, preset_settings("accurate"))


def test_phone_r_value_meets_floor(accurate_results):
    assert score_clips(accurate_results, PHONES_20_MS) > 0.86


def test_word_f1_meets_floor(accurate_results):
    assert score_clips(accurate_results, WORDS_50_MS) > 0.8


def test_word_f1_exceeds_that_of_default_preset(clips, accurate_results):
    default_results = segment_clips(clips, preset_settings("default"))
    assert score_clips(accurate_results, WORDS_50_MS) > score_clips(default_results, WORDS_50_MS)
