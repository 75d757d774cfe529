"""Splitting of one stream's speech into utterances, or into shorter chunks that end between words.

A boundary is queued until the audio has reached it. A speech start then opens a chunk, and a
speech end closes it. An utterance that exceeds the maximum length is cut early, but only once the
word watermark has passed the chunk's limit. Every candidate cut is known by then, so the chunks
do not depend on the size of the blocks in which the audio arrives.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamseg.arrays import Float32Array
from streamseg.chunking.buffer import AudioBuffer
from streamseg.chunking.cut_selection import select_cut
from streamseg.errors import SettingsError
from streamseg.events import Boundary, Tier

REQUIRED_TIERS: frozenset[Tier] = frozenset({"speech", "word"})
#: The smallest valid `max_length`.
MIN_CHUNK_LIMIT_SECONDS = 0.5
#: The maximum distance from the end of an utterance's last word to the utterance's end.
MAX_PADDING_SECONDS = 0.15


@dataclass(frozen=True)
class Chunk:
    """A contiguous piece of one stream's speech."""

    stream: str
    #: The index of the first sample, on the stream's timeline.
    sample: int
    sample_rate: int
    #: Mono float32 with full scale at 1, shaped (samples,).
    samples: Float32Array
    #: Whether this chunk ends an utterance.
    is_last: bool = True
    #: The seconds of the stream that were lost since the previous chunk.
    lost: float = 0.0
    #: The seconds by which a daemon's consumer trails the source when it receives this chunk.
    lag: float = field(default=0.0, compare=False)

    @property
    def start(self) -> float:
        """The time of the first sample, in seconds."""
        return self.sample / self.sample_rate

    @property
    def end(self) -> float:
        """The time just after the last sample, in seconds."""
        return (self.sample + len(self.samples)) / self.sample_rate


def validate_max_length(max_length: float) -> float:
    """Return `max_length`, or raise `SettingsError` if it is too small or NaN."""
    if not max_length >= MIN_CHUNK_LIMIT_SECONDS:
        raise SettingsError(
            f"max_length must be at least {MIN_CHUNK_LIMIT_SECONDS} s, not {max_length}"
        )
    return max_length


class ChunkSplitter:
    """Splits audio into chunks at the boundaries that are added with it.

    Boundaries must be added in the engine's order, and no later than the audio that made the
    engine emit them. Adding them earlier changes no chunk.

    Args:
        stream: the name that the chunks carry.
        sample_rate: in Hz.
        max_length: the maximum length of a chunk, in seconds. It may be infinite.
        latency: the engine's maximum latency for each tier, in seconds.
    """

    def __init__(
        self, stream: str, sample_rate: int, max_length: float, latency: Mapping[Tier, float]
    ) -> None:
        self.latency = latency
        self._stream = stream
        self._sample_rate = sample_rate
        self._max_chunk_samples = max_length * sample_rate
        self._max_padding_samples = MAX_PADDING_SECONDS * sample_rate
        self._buffer = AudioBuffer()
        #: The boundaries that the audio has not reached yet.
        self._pending_boundaries = deque[Boundary]()
        #: The word boundaries after `_chunk_start`, preceded by the last one at or before it.
        self._word_boundaries: list[Boundary] = []
        #: The first sample of the open chunk, or None between utterances.
        self._chunk_start: int | None = None
        #: No further chunk may start before this sample.
        self._closed_until = 0
        #: The samples lost since the previous chunk.
        self._lost_samples = 0

    @property
    def position(self) -> int:
        """The index of the next expected sample."""
        return self._buffer.end

    def add_boundary(self, boundary: Boundary) -> list[Chunk]:
        """Add a boundary of any tier, and return the chunks that it completes."""
        if boundary.tier in REQUIRED_TIERS:
            self._pending_boundaries.append(boundary)
        return list(self._apply_pending_boundaries())

    def add_audio(self, sample: int, samples: Float32Array) -> list[Chunk]:
        """Add audio, and return the chunks that it completes.

        Args:
            sample: the index of the first sample. Any value but `position` is a discontinuity,
                which ends the open utterance.
            samples: mono audio, shaped (samples,). It is retained without a copy.
        """
        chunks = [] if sample == self.position else self._restart_at(sample)
        self._buffer.append(samples)
        chunks += self._apply_pending_boundaries()
        while self._chunk_start is not None and self._is_ready_to_cut(self._chunk_start):
            chunks.append(self._cut_between_words(self._chunk_start))
        if self._chunk_start is None:
            self._buffer.discard_before(self._get_watermark("speech"))
        else:
            self._buffer.discard_before(self._chunk_start)
        return chunks

    def flush(self) -> list[Chunk]:
        """End the open utterance at `position`, and return its remaining chunks."""
        return list(self._close_utterance(self.position))

    def _restart_at(self, sample: int) -> list[Chunk]:
        chunks = self.flush()
        # The audio before a late subscriber's first block does not count as lost.
        if self.position:
            self._lost_samples += max(0, sample - self.position)
        self._buffer = AudioBuffer(sample)
        return chunks

    def _get_watermark(self, tier: Tier) -> int:
        """Return the sample before which every boundary of `tier` has been added."""
        return self.position - round(self.latency[tier] * self._sample_rate)

    def _apply_pending_boundaries(self) -> Iterator[Chunk]:
        while self._pending_boundaries and self._pending_boundaries[0].sample <= self.position:
            boundary = self._pending_boundaries.popleft()
            if boundary.tier == "speech":
                yield from self._close_utterance(boundary.sample)
            elif boundary.sample < self._closed_until:
                continue  # With a short hangover, an utterance's last words arrive after its end.
            elif self._chunk_start is not None or boundary.edge != "end":
                self._word_boundaries.append(boundary)
            # A word opens an utterance too, if its start was lost or preceded the subscription.
            if self._chunk_start is None and boundary.edge != "end":
                self._chunk_start = max(boundary.sample, self._buffer.start, self._closed_until)

    def _is_ready_to_cut(self, start: int) -> bool:
        """Return whether the utterance certainly outlasts this chunk, whose words are all known."""
        limit = start + self._max_chunk_samples
        if self._get_watermark("word") <= limit:
            return False
        boundaries = self._word_boundaries
        has_later_boundary = any(boundary.sample > limit for boundary in boundaries)
        is_word_open = bool(boundaries) and boundaries[-1].edge != "end"
        outlasts_padding = self._get_watermark("speech") > limit + self._max_padding_samples
        return has_later_boundary or is_word_open or outlasts_padding

    def _close_utterance(self, end: int) -> Iterator[Chunk]:
        while self._chunk_start is not None and self._chunk_start < end:
            limit = self._chunk_start + self._max_chunk_samples
            # Padding past the limit is dropped: alone in a chunk, it makes a recognizer
            # hallucinate a word.
            if end <= limit or self._is_only_padding(limit, end):
                yield self._take_chunk(self._chunk_start, int(min(end, limit)), is_last=True)
                break
            yield self._cut_between_words(self._chunk_start)
        self._closed_until = max(self._closed_until, end, self._chunk_start or 0)
        self._chunk_start = None
        self._word_boundaries = [
            boundary for boundary in self._word_boundaries if boundary.sample > end
        ]

    def _is_only_padding(self, start: float, end: int) -> bool:
        """Return whether [start, end) lies within the padding after an utterance's last word."""
        if not self._word_boundaries:
            return False
        last_boundary = self._word_boundaries[-1]
        earliest_word_end = end - self._max_padding_samples
        return last_boundary.edge == "end" and earliest_word_end <= last_boundary.sample <= start

    def _cut_between_words(self, start: int) -> Chunk:
        end = select_cut(self._word_boundaries, start, int(start + self._max_chunk_samples))
        consumed_count = sum(boundary.sample <= end for boundary in self._word_boundaries)
        # The last of them stays, because it shows whether the next chunk starts in a pause.
        del self._word_boundaries[: max(0, consumed_count - 1)]
        return self._take_chunk(start, end, is_last=False)

    def _take_chunk(self, start: int, end: int, *, is_last: bool) -> Chunk:
        """Remove [start, end) from the buffer as a chunk, and start the next chunk at `end`."""
        samples = self._buffer.read_range(start, end)
        lost_seconds = self._lost_samples / self._sample_rate
        self._buffer.discard_before(end)
        self._lost_samples = 0
        self._chunk_start = end
        return Chunk(self._stream, start, self._sample_rate, samples, is_last, lost_seconds)
