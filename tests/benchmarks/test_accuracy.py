"""Floors for the word and phone tiers, slightly below the figures in the model card."""

import pytest

from benchmarks import accuracy
from benchmarks.support.scoring import PHONES_20_MS, WORDS_20_MS, WORDS_50_MS
from streamseg import preset_settings
from tests.support import requirements

pytestmark = requirements.corpus

PRESETS = ("default", "low-latency", "paper")
#: The R-value of phones or the F1 of words, in percent, for each of `PRESETS`.
BOUNDARY_FLOORS = {
    ("timit", PHONES_20_MS): (85.9, 85.9, 79.5),
    ("timit", WORDS_20_MS): (65.8, 63.8, 30.0),
    ("timit", WORDS_50_MS): (79.7, 78.4, 54.5),
    ("timit-noise", WORDS_50_MS): (76.5, 74.2, 42.0),
    ("timit-telephone", WORDS_50_MS): (78.3, 76.8, 50.0),
    ("timit-attenuated", WORDS_50_MS): (79.6, 78.2, 49.5),
    ("timit-reverberant", WORDS_50_MS): (71.2, 68.6, 32.5),
    ("timit-concatenated", WORDS_50_MS): (79.4, 77.8, 51.0),
    ("voxangeles", PHONES_20_MS): (74.6, 72.6, 49.0),
    ("emodb", PHONES_20_MS): (84.0, 84.0, 78.4),
    ("emodb", WORDS_50_MS): (62.3, 59.8, 50.5),
}
MAX_LATENCY_MS = {
    "default": {"phone": 150, "word": 300},
    "low-latency": {"phone": 100, "word": 150},
}
MIN_STREAM_WORD_F1 = 0.795


@pytest.fixture(scope="module", params=MAX_LATENCY_MS)
def preset_latency(request):
    return request.param, accuracy.measure_latency(preset_settings(request.param))


@pytest.fixture(scope="module")
def long_stream_scores():
    return accuracy.measure_long_stream(preset_settings())


# Cases with the same preset and dataset share one run, which `accuracy.segment_dataset` caches.
@pytest.mark.parametrize(
    ("preset", "dataset", "measure", "floor"),
    [
        pytest.param(
            preset,
            dataset,
            measure,
            floor,
            id=f"{preset}-{dataset}-{measure.tier}-{measure.tolerance}ms",
        )
        for (dataset, measure), floors in BOUNDARY_FLOORS.items()
        for preset, floor in zip(PRESETS, floors, strict=True)
    ],
)
def test_boundary_score_meets_floor(preset, dataset, measure, floor):
    assert 100 * accuracy.measure_boundary_score(preset_settings(preset), dataset, measure) >= floor


@pytest.mark.xfail(raises=AssertionError, strict=True, reason="the bundled model scores lower")
@pytest.mark.parametrize(
    ("preset", "dataset", "measure", "floor"),
    [
        ("default", "timit", PHONES_20_MS, 86.3),
        ("default", "timit", WORDS_20_MS, 66.5),
        ("default", "timit", WORDS_50_MS, 80.7),
        ("low-latency", "voxangeles", PHONES_20_MS, 73.5),
        ("low-latency", "timit-concatenated", WORDS_50_MS, 78.4),
    ],
)
def test_boundary_score_meets_floor_of_release_0_1_0(preset, dataset, measure, floor):
    assert 100 * accuracy.measure_boundary_score(preset_settings(preset), dataset, measure) >= floor


def test_word_f1_in_first_second_meets_floor():
    assert accuracy.measure_first_second_f1(preset_settings()) > MIN_STREAM_WORD_F1


def test_word_edge_accuracy_meets_floor():
    assert accuracy.measure_edge_accuracy(preset_settings()) > 0.98


def test_false_word_rate_in_stationary_noise_is_within_limit():
    assert accuracy.measure_false_word_rate(preset_settings(), stationary=True) <= 1


def test_word_f1_at_start_of_long_stream_meets_floor(long_stream_scores):
    assert long_stream_scores.initial_f1 > MIN_STREAM_WORD_F1


def test_word_f1_after_one_hour_meets_floor(long_stream_scores):
    assert long_stream_scores.final_f1 > MIN_STREAM_WORD_F1


@pytest.mark.parametrize("tier", ["phone", "word"])
def test_latency_in_audio_consumed_is_within_limit(preset_latency, tier):
    preset, latency_seconds = preset_latency
    assert 1000 * latency_seconds[tier] <= MAX_LATENCY_MS[preset][tier]
