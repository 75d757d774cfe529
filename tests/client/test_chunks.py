"""Chunks from a real daemon's events."""

import asyncio
import time
from types import SimpleNamespace

import numpy as np
import pytest

from streamseg.demo import CLIP
from streamseg.errors import EndpointError
from tests.chunking.chunk_helpers import feed_in_blocks, get_spans
from tests.support.processes import UNPACED_OPTIONS


class TestSlowConsumer:
    @pytest.fixture(scope="class")
    @classmethod
    def chunks(cls, start_class_daemon):
        """The chunks of a consumer that sleeps for 2 s after the first."""
        daemon = start_class_daemon("--source", CLIP, "--audio", *UNPACED_OPTIONS)
        with daemon.subscribe(audio=True) as subscriber:
            chunk_iterator = iter(subscriber.chunks(1.5))
            first_chunk = next(chunk_iterator)
            time.sleep(2)
            return [first_chunk, *chunk_iterator]

    def test_chunks_equal_those_of_a_chunker(self, chunks, demo_samples):
        expected_chunks = [chunk for chunk, _ in feed_in_blocks(demo_samples, 512, 1.5)]
        assert get_spans(chunks) == get_spans(expected_chunks)

    def test_lag_is_reported(self, chunks):
        assert chunks[1].lag >= 1


@pytest.fixture(scope="class", params=[0, 10], ids=["unpaced", "paced"])
def chunked_run(request, start_class_daemon):
    """The demo clip's utterances, and its chunks of at most 1.5 s as asyncio receives them."""
    options = ["--audio", f"--speed={request.param}", "--wait-for-subscriber"]
    daemon = start_class_daemon("--source", CLIP, *options)
    with daemon.subscribe(audio=True) as first, daemon.subscribe(audio=True) as second:

        async def receive_chunks():
            return [chunk async for chunk in second.chunks(1.5)]

        utterances = list(first.utterances())
        chunks = asyncio.run(receive_chunks())
    daemon.kill()
    return SimpleNamespace(utterances=utterances, chunks=chunks)


class TestChunks:
    def test_utterances_match_speech_intervals(self, chunked_run, demo_segmentation):
        intervals = [[utterance.start, utterance.end] for utterance in chunked_run.utterances]
        assert intervals == demo_segmentation.intervals("speech").tolist()

    def test_samples_equal_source_audio(self, chunked_run, demo_samples):
        for chunk in chunked_run.utterances + chunked_run.chunks:
            expected = demo_samples[chunk.sample : chunk.sample + len(chunk.samples)]
            assert np.array_equal(chunk.samples, expected)

    def test_no_chunk_ends_inside_a_word(self, chunked_run, demo_segmentation):
        boundary_times = {*demo_segmentation.times("word"), *demo_segmentation.times("speech")}
        words = demo_segmentation.intervals("word")
        for chunk in chunked_run.utterances + chunked_run.chunks:
            is_inside_word = any(start < chunk.end < end for start, end in words)
            assert chunk.end in boundary_times or not is_inside_word

    def test_chunks_do_not_exceed_max_length(self, chunked_run):
        assert max(chunk.end - chunk.start for chunk in chunked_run.chunks) <= 1.5

    def test_each_word_is_in_exactly_one_chunk(self, chunked_run, demo_segmentation):
        chunks = chunked_run.chunks
        for start, end in demo_segmentation.intervals("word"):
            assert sum(chunk.start <= start and end <= chunk.end for chunk in chunks) == 1


def test_audio_is_unavailable_unless_daemon_enables_it(start_daemon):
    daemon = start_daemon("--source", CLIP, *UNPACED_OPTIONS)
    with daemon.subscribe(audio=True) as subscriber, daemon.subscribe(audio=True) as chunk_reader:
        with pytest.raises(EndpointError, match="--audio"):
            list(chunk_reader.utterances())
        event_types = {event.type for event in subscriber}
    assert event_types - {"heartbeat"} == {"start", "boundary", "end"}
