"""The splitter on synthetic boundaries, at 100 samples per second."""

import math

import numpy as np
import pytest

from streamseg import Boundary
from streamseg.chunking.splitter import ChunkSplitter
from tests.chunking.chunk_helpers import get_spans

SAMPLE_RATE = 100
LATENCY = {"speech": 0.5, "word": 0.3}
AUDIO = np.resize(np.float32([1, -1]), 700)
#: One utterance of four words, with a pause from 300 to 320.
UTTERANCE = [
    ("speech", "start", 100),
    ("word", "start", 100),
    ("word", "both", 200),
    ("word", "end", 300),
    ("word", "start", 320),
    ("word", "both", 450),
    ("word", "end", 595),
    ("speech", "end", 600),
]


def build_boundary(tier, edge, sample):
    return Boundary(tier, edge, sample, sample / SAMPLE_RATE, 0.9)


def split_utterance(max_length):
    splitter = ChunkSplitter("a", SAMPLE_RATE, max_length, LATENCY)
    for tier, edge, sample in UTTERANCE:
        splitter.add_boundary(build_boundary(tier, edge, sample))
    return get_spans(splitter.add_audio(0, AUDIO))


@pytest.fixture
def chunks_around_loss():
    """The chunks of an utterance whose samples from 700 to 900 are lost."""
    splitter = ChunkSplitter("a", SAMPLE_RATE, 9, LATENCY)
    splitter.add_boundary(build_boundary("speech", "start", 100))
    assert not splitter.add_audio(0, AUDIO)
    splitter.add_boundary(build_boundary("word", "both", 950))
    return splitter.add_audio(900, AUDIO) + splitter.flush()


def test_utterance_is_one_chunk_without_a_length_limit():
    assert split_utterance(math.inf) == [(100, 600, True)]


def test_long_utterance_is_cut_in_the_middle_of_a_pause():
    assert split_utterance(4) == [(100, 310, False), (310, 600, True)]


def test_padding_past_the_limit_is_dropped():
    assert split_utterance(4.97) == [(100, 597, True)]


def test_loss_ends_the_chunk_and_the_next_word_starts_another(chunks_around_loss):
    assert get_spans(chunks_around_loss) == [(100, 700, True), (950, 1600, True)]


def test_loss_is_reported_with_the_next_chunk(chunks_around_loss):
    assert [chunk.lost for chunk in chunks_around_loss] == [0, 2]
