"""The phone table, and the labels that the default model assigns."""

import re

import pytest

from streamseg import Boundary, preset_settings
from streamseg.labels.phones import PHONES, convert_label
from streamseg.model.loading import load_model


def test_table_has_the_models_phones_except_affricate_closures():
    model_phones = set(load_model(preset_settings()).manifest.phones)
    assert model_phones - set(PHONES) == {"chcl", "jhcl"}


@pytest.mark.parametrize(
    ("label", "alphabet", "expected"),
    [
        ("sh", "arpabet", "sh"),
        ("sh", "ipa", "ʃ"),
        ("sh", "class", "fricative"),
        ("sh", "mouth", "B"),
        ("sh", "none", ""),
        ("custom", "ipa", "custom"),
        ("custom", "none", ""),
    ],
)
def test_label_is_converted_to_the_alphabet_if_it_is_in_the_table(label, alphabet, expected):
    boundary = Boundary("phone", "both", 0, 0.0, 1.0, label)
    assert convert_label(boundary, alphabet).label == expected


def test_only_phone_starts_have_labels(demo_segmentation):
    for boundary in demo_segmentation.boundaries:
        if boundary.tier == "phone" and boundary.edge != "end":
            assert boundary.label in PHONES
        else:
            assert boundary.label == ""


def test_labels_match_the_first_sentence(demo_segmentation):
    labels = [
        boundary.label
        for boundary in demo_segmentation.boundaries
        if boundary.label and boundary.time < 2
    ]
    # "This voice is synthetic."
    assert re.search(r"ih s \w+ .*oy [sz] .*s .*ih kcl", " ".join(labels))
