"""The output formats' handling of labels, and Rhubarb's mouth shapes."""

import csv
import re
from itertools import pairwise

import numpy as np
import pytest

from streamseg import Boundary
from streamseg.labels.phones import PHONES
from tests.annotations.helpers import parse_labelled_intervals, write_to_string
from tests.support.processes import parse_json_lines

#: A custom model's label may contain a formula prefix, quotes and control characters.
UNSAFE_LABEL = '="a"\n'
UNSAFE_PHONE = [
    Boundary("phone", "start", 1, 0.1, 1.0, UNSAFE_LABEL),
    Boundary("phone", "end", 2, 0.2, 1.0),
]


@pytest.fixture
def demo_labels(demo_segmentation):
    return [boundary.label for boundary in demo_segmentation.boundaries]


def test_json_lines_contain_the_labels(demo_segmentation, demo_labels):
    records = parse_json_lines(write_to_string("jsonl", demo_segmentation.boundaries, 9))
    assert [record["label"] for record in records] == demo_labels


def test_csv_rows_contain_the_labels(demo_segmentation, demo_labels):
    lines = write_to_string("csv", demo_segmentation.boundaries, 9).splitlines()
    assert [row[-1] for row in csv.reader(lines)] == demo_labels


def test_audacity_track_contains_the_labels(demo_segmentation, demo_labels):
    text = write_to_string("audacity", demo_segmentation.boundaries, 9)
    assert re.findall(r"\tphone \d+ (\w+)", text) == [label for label in demo_labels if label]


def test_json_line_has_a_fixed_key_order_spacing_and_ascii_encoding():
    boundary = Boundary("phone", "both", 1, 6.25e-05, 0.5, "ʃ")
    assert write_to_string("jsonl", [boundary], 1, stream="é.wav") == (
        '{"v": 1, "type": "boundary", "stream": "\\u00e9.wav", "tier": "phone", "edge": "both",'
        ' "sample": 1, "time": 6.25e-05, "score": 0.5, "label": "\\u0283"}\n'
    )


def test_json_lines_preserve_an_unsafe_label():
    records = parse_json_lines(write_to_string("jsonl", UNSAFE_PHONE, 1))
    assert records[0]["label"] == UNSAFE_LABEL


def test_csv_escapes_an_unsafe_label():
    (row,) = csv.reader([write_to_string("csv", UNSAFE_PHONE[:1], 1)])
    assert row[-1] == '\'="a"\\n'


def test_textgrid_escapes_an_unsafe_label():
    word = [Boundary("word", "start", 1, 0.1, 1.0), Boundary("word", "end", 2, 0.2, 1.0)]
    tiers = parse_labelled_intervals(write_to_string("textgrid", UNSAFE_PHONE + word, 1))
    assert tiers["phone"][0].label == '="a"\\n'


class TestRhubarb:
    @pytest.fixture
    def rows(self, demo_segmentation):
        text = write_to_string("rhubarb", demo_segmentation.boundaries, 9)
        return [line.split("\t") for line in text.splitlines()]

    @pytest.fixture
    def times(self, rows):
        return [float(timestamp) for timestamp, _ in rows]

    @pytest.fixture
    def shapes(self, rows):
        return "".join(shape for _, shape in rows)

    def test_first_and_last_rows_have_the_resting_shape(self, rows):
        assert rows[0] == ["0.00", "X"]
        assert rows[-1] == ["9.00", "X"]

    def test_times_increase_strictly(self, times):
        assert (np.diff(times) > 0).all()

    def test_all_shapes_are_valid(self, shapes):
        assert re.fullmatch("[A-HX]+", shapes)

    def test_every_row_before_the_last_changes_the_shape(self, shapes):
        assert not re.search(r"(.)\1", shapes[:-1])

    def test_shape_at_each_phones_midpoint_is_that_phones(self, demo_segmentation, times, shapes):
        boundaries = [
            boundary for boundary in demo_segmentation.boundaries if boundary.tier == "phone"
        ]
        for start, end in pairwise(boundaries):
            if end.time - start.time > 0.02:
                row_index = np.searchsorted(times, (start.time + end.time) / 2) - 1
                assert shapes[row_index] == (PHONES[start.label].mouth if start.label else "X")
