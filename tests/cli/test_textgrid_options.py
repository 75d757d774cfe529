"""`streamseg segment` with --each-channel, --doubtful and --labels, as Praat reads the result."""

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from streamseg.demo import CLIP
from tests.support.processes import assert_refused, run_streamseg

CHANNEL_TIERS = ("speech", "word", "phone", "doubtful")
#: Praat's tier numbers.
CHANNEL_1_WORDS = 2
CHANNEL_1_PHONES = 3
CHANNEL_1_DOUBTFUL = 4
CHANNEL_2_WORDS = 6


@pytest.fixture(scope="module")
def textgrid(tmp_path_factory, demo_samples):
    """The TextGrid of a stereo demo clip whose second channel is delayed by 0.5 s."""
    directory = tmp_path_factory.mktemp("stereo")
    audio_path = directory / "call.wav"
    output_path = directory / "call.TextGrid"
    stereo = np.column_stack([demo_samples, np.roll(demo_samples, 8000)])
    soundfile.write(audio_path, stereo, 16_000)
    options = ["--each-channel", "--doubtful", "--labels=ipa", "--out", output_path]
    assert run_streamseg("segment", audio_path, *options).returncode == 0
    return parselmouth.read(str(output_path))


def get_labels(textgrid, tier_number, entry_type):
    """Return a tier's labels; `entry_type` is "interval" or "point"."""
    entry_count = call(textgrid, f"Get number of {entry_type}s", tier_number)
    return [
        call(textgrid, f"Get label of {entry_type}", tier_number, entry_number)
        for entry_number in range(1, entry_count + 1)
    ]


def test_each_channel_has_its_own_tiers(textgrid):
    expected = [f"channel {channel} - {tier}" for channel in (1, 2) for tier in CHANNEL_TIERS]
    assert [call(textgrid, "Get tier name", number) for number in range(1, 9)] == expected


def test_each_channel_is_segmented_independently(textgrid):
    first_onset = call(textgrid, "Get end time of interval", CHANNEL_1_WORDS, 1)
    second_onset = call(textgrid, "Get end time of interval", CHANNEL_2_WORDS, 1)
    assert second_onset - first_onset == pytest.approx(0.5, abs=0.03)


def test_phone_labels_are_converted_to_ipa(textgrid):
    assert "\N{LATIN LETTER SMALL CAPITAL I}" in get_labels(textgrid, CHANNEL_1_PHONES, "interval")


def test_doubtful_tier_marks_a_minority_of_boundaries(textgrid):
    marks = get_labels(textgrid, CHANNEL_1_DOUBTFUL, "point")
    phones = get_labels(textgrid, CHANNEL_1_PHONES, "interval")
    assert 0 < len(marks) < len(phones) / 2


def test_doubtful_marks_have_a_tier_and_a_low_score(textgrid):
    for mark in get_labels(textgrid, CHANNEL_1_DOUBTFUL, "point"):
        tier, score = mark.split()
        assert tier in CHANNEL_TIERS
        assert float(score) <= 0.7


def test_each_channel_requires_the_textgrid_format():
    assert_refused(run_streamseg("segment", CLIP, "--each-channel"), "--format textgrid")
