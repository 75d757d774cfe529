"""Helpers for the tests that produce chunks."""

from streamseg import Chunker, preset_settings

SAMPLE_RATE = 16_000


def get_spans(chunks):
    """Return the first sample, the end sample and `is_last` of each chunk."""
    return [(chunk.sample, chunk.sample + len(chunk.samples), chunk.is_last) for chunk in chunks]


def build_settings(hangover):
    return preset_settings("default", {"speech": {"hangover": hangover}})


def feed_in_blocks(samples, block_size, max_length, hangover=0.4):
    """Yield each chunk of a `Chunker`, with the seconds of audio fed when it was returned."""
    chunker = Chunker(SAMPLE_RATE, max_length, settings=build_settings(hangover))
    for offset in range(0, len(samples), block_size):
        for chunk in chunker.feed(samples[offset : offset + block_size]):
            yield chunk, (offset + block_size) / SAMPLE_RATE
    for chunk in chunker.finish():
        yield chunk, len(samples) / SAMPLE_RATE
