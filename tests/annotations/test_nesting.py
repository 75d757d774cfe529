"""A TextGrid's tiers nest exactly, even if each tier's boundaries are independently random."""

from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamseg import Boundary
from tests.annotations.helpers import parse_labelled_intervals, write_to_string

DURATION_SECONDS = 10
SAMPLE_RATE = 100

seeds = st.integers(0, 10**6)
batch_sizes = st.integers(1, 50)


def generate_tier(rng, tier, boundary_count, latency):
    """Yield random boundaries with valid edges, each paired with its emission time."""
    is_open = False
    for sample in np.sort(rng.choice(800, boundary_count, replace=False)):
        edge = "start"
        if is_open:
            edge = "end" if rng.random() < 0.2 else "both"
        time = sample / SAMPLE_RATE
        yield time + latency, Boundary(tier, edge, sample, time, 0.9)
        is_open = edge != "end"
    if is_open:
        yield 9.5, Boundary(tier, "end", 900, 9.0, 0.9)


def generate_boundaries(seed):
    """Return three independent tiers' boundaries in emission order."""
    rng = np.random.default_rng(seed)
    emissions = [
        *generate_tier(rng, "word", 25, latency=0.3),
        *generate_tier(rng, "syllable", 40, latency=0.3),
        *generate_tier(rng, "phone", 90, latency=0.1),
    ]
    return [boundary for _, boundary in sorted(emissions, key=itemgetter(0))]


def write_textgrid(boundaries, batch_size):
    return write_to_string("textgrid", boundaries, DURATION_SECONDS, batch_size=batch_size)


@given(seeds, batch_sizes)
def test_output_is_independent_of_the_batch_size(seed, batch_size):
    boundaries = generate_boundaries(seed)
    assert write_textgrid(boundaries, batch_size) == write_textgrid(boundaries, 1000)


@given(seeds, batch_sizes)
def test_every_word_is_preserved(seed, batch_size):
    boundaries = generate_boundaries(seed)
    tiers = parse_labelled_intervals(write_textgrid(boundaries, batch_size))
    word_count = sum(boundary.tier == "word" and boundary.edge != "end" for boundary in boundaries)
    assert len(tiers["word"]) == word_count


@given(seeds, batch_sizes)
def test_children_tile_their_parents_exactly(seed, batch_size):
    tiers = parse_labelled_intervals(write_textgrid(generate_boundaries(seed), batch_size))
    for parent_tier, child_tier in (("word", "syllable"), ("syllable", "phone")):
        parents = np.array([(start, end) for start, end, _ in tiers[parent_tier]])
        children = np.array([(start, end) for start, end, _ in tiers[child_tier]])
        assert set(parents.ravel()) <= set(children.ravel())
        assert np.diff(children).sum() == pytest.approx(np.diff(parents).sum())
        is_contained = (parents[:, 0] <= children[:, :1]) & (children[:, 1:] <= parents[:, 1])
        assert is_contained.any(axis=1).all()
