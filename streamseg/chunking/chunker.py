"""The in-process chunker: a segmenter that feeds a splitter."""

import math

import numpy as np
from numpy.typing import ArrayLike

from streamseg.chunking.splitter import REQUIRED_TIERS, Chunk, ChunkSplitter, validate_max_length
from streamseg.engine.downmix import Downmixer
from streamseg.events import Boundary
from streamseg.pcm import PcmDecoder
from streamseg.sample_formats import is_bytes_like
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings


class Chunker:
    """Splits one stream's speech into chunks, as `Subscriber.chunks` does for a daemon's streams.

    The chunks do not depend on how the audio is divided among `feed` calls.

    Args:
        sample_rate: the rate of the audio, in Hz.
        max_length: the maximum length of a chunk, in seconds; at least 0.5. By default, each
            utterance is one chunk.
        preset: as for `Segmenter`.
        settings: as for `Segmenter`.

    Raises:
        SettingsError: `max_length` is too small, or `preset` is unknown.
        AudioError: `sample_rate` is invalid.
    """

    def __init__(
        self,
        sample_rate: int = 16_000,
        max_length: float = math.inf,
        *,
        preset: str = "default",
        settings: Settings | None = None,
    ) -> None:
        self.max_length = validate_max_length(max_length)
        self._segmenter = Segmenter(sample_rate, preset, tiers=REQUIRED_TIERS, settings=settings)
        self.sample_rate = self._segmenter.sample_rate
        self._splitter = ChunkSplitter("", self.sample_rate, max_length, self._segmenter.latency)
        self._downmixer = Downmixer(self.sample_rate)
        self._pcm_decoder = PcmDecoder.from_encoding("s16le")

    def feed(self, samples: ArrayLike | bytes | bytearray | memoryview) -> list[Chunk]:
        """Process the stream's next audio, and return the chunks that it completes.

        Args:
            samples: an array shaped (samples,) or (samples, channels), or bytes of 16-bit
                little-endian mono PCM, as for `Segmenter.feed`.

        Raises:
            AudioError: `samples` has an invalid shape or type, or the stream is finished.
        """
        if is_bytes_like(samples):
            samples = self._pcm_decoder.feed(bytes(samples))
        # A copy, because the splitter retains it and the caller may reuse its array.
        mono_samples = np.array(self._downmixer.feed(samples))
        chunks = self._add_boundaries(self._segmenter.feed(mono_samples))
        return chunks + self._splitter.add_audio(self._splitter.position, mono_samples)

    def finish(self) -> list[Chunk]:
        """End the stream, and return the remaining chunks."""
        return self._add_boundaries(self._segmenter.finish()) + self._splitter.flush()

    def _add_boundaries(self, boundaries: list[Boundary]) -> list[Chunk]:
        return [chunk for boundary in boundaries for chunk in self._splitter.add_boundary(boundary)]
