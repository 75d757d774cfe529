"""The in-process chunker on real speech."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import streamseg
from streamseg import Chunker
from streamseg.chunking.splitter import MAX_PADDING_SECONDS
from streamseg.errors import SettingsError
from tests.chunking.chunk_helpers import SAMPLE_RATE, build_settings, feed_in_blocks, get_spans


@pytest.fixture(
    scope="module",
    params=list(itertools.product([0.5, 1.5], [0.05, 0.4, 2.0])),
    ids=lambda values: "max_length={}-hangover={}".format(*values),
)
def chunker_run(request, demo_samples):
    """The chunks of the demo clip, fed in 10 ms blocks, and its speech intervals."""
    max_length, hangover = request.param
    audio = np.pad(demo_samples, (0, 3 * SAMPLE_RATE))
    timed_chunks = list(feed_in_blocks(audio, 160, max_length, hangover))
    settings = build_settings(hangover)
    segmentation = streamseg.segment(audio, SAMPLE_RATE, settings=settings)
    return SimpleNamespace(
        max_length=max_length,
        hangover=hangover,
        audio=audio,
        chunks=[chunk for chunk, _ in timed_chunks],
        last_chunk_times=[seconds for chunk, seconds in timed_chunks if chunk.is_last],
        speech_intervals=segmentation.intervals("speech"),
    )


def test_chunks_do_not_depend_on_the_block_size(chunker_run):
    run = chunker_run
    timed_chunks = feed_in_blocks(run.audio, len(run.audio), run.max_length, run.hangover)
    assert get_spans(chunk for chunk, _ in timed_chunks) == get_spans(run.chunks)


def test_chunks_are_non_empty_and_within_max_length(chunker_run):
    lengths = [len(chunk.samples) for chunk in chunker_run.chunks]
    assert 0 < min(lengths) <= max(lengths) <= chunker_run.max_length * SAMPLE_RATE


def test_chunks_contain_the_input_samples(chunker_run):
    for chunk in chunker_run.chunks:
        expected = chunker_run.audio[chunk.sample : chunk.sample + len(chunk.samples)]
        assert np.array_equal(chunk.samples, expected)


def test_chunks_cover_each_utterance_exactly_once(chunker_run):
    remaining_chunks = iter(chunker_run.chunks)
    for start, end in chunker_run.speech_intervals:
        covered_until = start
        is_last = False
        while not is_last:
            chunk = next(remaining_chunks)
            assert chunk.start == pytest.approx(covered_until)
            covered_until = chunk.end
            is_last = chunk.is_last
        assert -1e-6 <= end - covered_until <= MAX_PADDING_SECONDS
    assert not list(remaining_chunks)


def test_last_chunk_is_returned_within_the_hangover(chunker_run):
    run = chunker_run
    for (_, end), returned_at in zip(run.speech_intervals, run.last_chunk_times, strict=True):
        assert returned_at <= end + run.hangover + 0.05


def test_reused_array_gives_the_same_chunks_as_bytes(demo_samples):
    pcm = (demo_samples * 32768).astype("<i2").tobytes()
    chunker = Chunker()
    expected_chunks = chunker.feed(pcm[:1001]) + chunker.feed(pcm[1001:]) + chunker.finish()

    chunker = Chunker()
    reused_array = np.zeros(500, np.float32)
    chunks = []
    for offset in range(0, len(demo_samples), len(reused_array)):
        block = demo_samples[offset : offset + len(reused_array)]
        reused_array[: len(block)] = block
        chunks += chunker.feed(reused_array[: len(block)])
    chunks += chunker.finish()

    assert expected_chunks
    for chunk, expected_chunk in zip(chunks, expected_chunks, strict=True):
        assert np.array_equal(chunk.samples, expected_chunk.samples)


def test_max_length_under_the_minimum_is_refused():
    with pytest.raises(SettingsError, match=r"max_length must be at least 0\.5 s, not 0\.1"):
        Chunker(SAMPLE_RATE, 0.1)
