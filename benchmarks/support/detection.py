"""The output of a live voice activity detector, in a form common to streamseg and its peers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmarks.support.datasets import split_into_blocks
from streamseg import Boundary, Segmenter
from streamseg.annotations.intervals import Interval
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.settings import Settings

#: Silero VAD's fixed input length at 16 kHz. streamseg is fed the same chunks.
CHUNK_SAMPLES = 512
CHUNK_SECONDS = CHUNK_SAMPLES / SAMPLE_RATE


@dataclass(frozen=True)
class SpeechEvent:
    """The start or the end of an utterance.

    Attributes:
        time: the position that the detector reports for the boundary, in seconds.
        emit_time: the seconds of audio that the detector had consumed when it emitted the event.
            Infinite if only the end of the stream produced the event.
    """

    time: float
    emit_time: float


@dataclass(frozen=True)
class Detection:
    """A detector's output for one stream.

    Attributes:
        starts: the start of each utterance, in order.
        stops: the end of each utterance, in order. A framework adapter may omit the last.
        probabilities: the speech probability after each whole chunk. Empty for an adapter.
    """

    starts: list[SpeechEvent] = field(default_factory=list)
    stops: list[SpeechEvent] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)

    @property
    def is_speaking(self) -> bool:
        """Whether the last start has no stop."""
        return len(self.starts) > len(self.stops)

    @property
    def utterances(self) -> list[Interval]:
        """The reported start and end of each utterance, which must all have stopped."""
        pairs = zip(self.starts, self.stops, strict=True)
        return [Interval(start.time, stop.time) for start, stop in pairs]


def detect_speech(samples: Float32Array, settings: Settings) -> Detection:
    """Run streamseg's speech tier on 16 kHz `samples`, one chunk at a time."""
    segmenter = Segmenter(settings=settings, tiers=["speech"])
    detection = Detection()
    for chunk in split_into_blocks(samples, CHUNK_SAMPLES):
        boundaries = segmenter.feed(chunk)
        _record_boundaries(detection, boundaries, segmenter.position / SAMPLE_RATE)
        if len(chunk) == CHUNK_SAMPLES:
            detection.probabilities.append(segmenter.speech_probability)
    _record_boundaries(detection, segmenter.finish(), math.inf)
    return detection


def _record_boundaries(
    detection: Detection, boundaries: Iterable[Boundary], emit_time: float
) -> None:
    """Append the starts and ends. A `both` edge, a cut at `speech.max_length`, is not a stop."""
    for boundary in boundaries:
        if boundary.edge == "start":
            detection.starts.append(SpeechEvent(boundary.time, emit_time))
        elif boundary.edge == "end":
            detection.stops.append(SpeechEvent(boundary.time, emit_time))
