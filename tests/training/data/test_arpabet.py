"""The correction and syllabification of ARPAbet labels."""

import pytest

from streamseg.annotations.intervals import Interval
from streamseg.training.data.arpabet import (
    apply_semivowel_rule,
    find_syllable_boundaries,
    remove_aligner_delay,
)

LABELS = {
    "phone": [Interval(0, 0.24, "w"), Interval(0.24, 0.3, "iy"), Interval(0.3, 0.4, "s")],
    "word": [Interval(0.24, 0.4, "ease")],
}


def test_the_semivowel_rule_moves_only_the_edge_between_semivowel_and_vowel():
    phones = apply_semivowel_rule(LABELS)["phone"]
    assert [phone.end for phone in phones] == pytest.approx([0.142, 0.3, 0.4])


def test_the_semivowel_rule_moves_a_coinciding_word_edge():
    corrected = apply_semivowel_rule(LABELS)
    assert corrected["word"][0].start == corrected["phone"][0].end


def test_the_aligner_delay_is_removed_from_a_vowel_before_a_pause():
    phones = [Interval(0, 0.1, "s"), Interval(0.1, 0.3, "iy")]
    corrected_phones = remove_aligner_delay({"phone": phones})["phone"]
    assert [phone.end for phone in corrected_phones] == pytest.approx([0.1, 0.284])


def test_syllable_boundaries_follow_the_maximal_onset_principle():
    labels = "eh kcl k s tcl t r ah s ih ng er".split()  # noqa: SIM905
    phones = [Interval(index, index + 1, label) for index, label in enumerate(labels)]
    words = [Interval(0, 8, "extra"), Interval(8, 12, "singer")]
    assert find_syllable_boundaries({"phone": phones, "word": words}) == [3, 11]
