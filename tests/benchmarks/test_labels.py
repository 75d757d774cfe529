"""Floors for the phone labels and the syllable tier of the `default` preset."""

import pytest

from benchmarks import labels
from streamseg import preset_settings
from tests.support import requirements

pytestmark = requirements.corpus


@pytest.fixture(scope="module")
def label_scores():
    return labels.measure_label_scores(preset_settings())


@pytest.fixture(scope="module")
def syllable_scores():
    return labels.measure_syllable_scores(preset_settings())


def test_phone_label_accuracy_meets_floor(label_scores):
    assert label_scores.phone_accuracy > 0.675


def test_broad_class_accuracy_meets_floor(label_scores):
    assert label_scores.broad_class_accuracy > 0.845


def test_syllable_f1_meets_floor(syllable_scores):
    assert syllable_scores.f1 > 0.73


def test_syllable_count_error_is_within_limit(syllable_scores):
    assert syllable_scores.count_error < 0.135
