"""The engine up to the decoder: a source's samples in, scores out."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from streamseg.arrays import Float32Array
from streamseg.engine.downmix import Downmixer
from streamseg.engine.grid import (
    FRAMES_PER_SECOND,
    FRAMES_PER_STEP,
    LAG_COUNT,
    SAMPLE_RATE,
    STEP_SAMPLES,
)
from streamseg.engine.posteriors import Posteriors
from streamseg.engine.preprocessing import Preprocessor
from streamseg.engine.scores import Scores, create_scores

#: Longer input is processed in blocks of this length, whose working memory fits the CPU cache.
BLOCK_SECONDS = 0.6
#: The silence after a stream that carries its last frame past every lookahead.
FLUSH_SECONDS = (LAG_COUNT + 2 * FRAMES_PER_STEP) / FRAMES_PER_SECOND
#: Added to the stated delay, because positions are rounded to source samples.
_ROUNDING_SAMPLES = 2


class FrontEnd(Protocol):
    """Computes one stream's posteriors.

    Attributes:
        delay_steps: the most steps by which the posteriors trail the audio.
    """

    delay_steps: int

    def compute_posteriors(self, audio: Float32Array, *, is_final: bool = False) -> Posteriors:
        """Take whole steps of 16 kHz audio, and return the posteriors of the steps now complete.

        With `is_final` the stream ends, and no step is left buffered.
        """


class Stage(Protocol):
    """Derives some of one stream's scores from its posteriors."""

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set some fields of `scores`, which has a record for each step of `posteriors`."""


class AcousticModel:
    """One stream's front end and stages. Each stage sees the scores of those before it."""

    def __init__(self, front_end: FrontEnd, stages: Sequence[Stage]) -> None:
        self.front_end = front_end
        self.stages = list(stages)

    def compute_scores(self, audio: Float32Array, *, is_final: bool = False) -> Scores:
        """Take what `FrontEnd.compute_posteriors` does, and return scores shaped (steps,)."""
        posteriors = self.front_end.compute_posteriors(audio, is_final=is_final)
        scores = create_scores(len(posteriors.frame_probabilities))
        for stage in self.stages:
            stage.update_scores(posteriors, scores)
        return scores


class ScorePipeline:
    """Downmixes and preprocesses one stream at `sample_rate` Hz, and runs `acoustic_model` on it.

    Attributes:
        sample_count: the source samples fed so far.
        delay_seconds: the most by which a step's scores trail the end of that step.
    """

    def __init__(self, sample_rate: int, acoustic_model: AcousticModel) -> None:
        self._sample_rate = sample_rate
        self._acoustic_model = acoustic_model
        self._downmixer = Downmixer(sample_rate)
        self._preprocessor = Preprocessor(sample_rate)
        self._block_samples = round(BLOCK_SECONDS * sample_rate)
        self.sample_count = 0
        preprocessing_delay = (self._preprocessor.delay_samples + _ROUNDING_SAMPLES) / sample_rate
        front_end_delay = acoustic_model.front_end.delay_steps * STEP_SAMPLES / SAMPLE_RATE
        self.delay_seconds = preprocessing_delay + front_end_delay

    def feed(self, samples: ArrayLike) -> Iterable[Scores]:
        """Take the next samples, shaped (samples,) or (samples, channels).

        Returns:
            Arrays of scores, each of at least one step. Long input is processed lazily, so they
            must be consumed before the next call.

        Raises:
            AudioError: if `samples` has another shape or type.
        """
        mono = self._downmixer.feed(samples)
        self.sample_count += len(mono)
        block_samples = self._block_samples
        if len(mono) <= block_samples:
            return self._process_block(mono)
        return (
            scores
            for start in range(0, len(mono), block_samples)
            for scores in self._process_block(mono[start : start + block_samples])
        )

    def finish(self) -> Scores:
        """End the stream, and return the scores of its last audio and the silence after it."""
        preprocessor = self._preprocessor
        sample_count = math.ceil(FLUSH_SECONDS * self._sample_rate) + preprocessor.delay_samples
        audio = preprocessor.feed(preprocessor.create_padding(sample_count))
        return self._acoustic_model.compute_scores(audio, is_final=True)

    def _process_block(self, mono: Float32Array) -> tuple[Scores, ...]:
        audio = self._preprocessor.feed(mono)
        if not len(audio):
            return ()
        scores = self._acoustic_model.compute_scores(audio)
        return (scores,) if len(scores) else ()
