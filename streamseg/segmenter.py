"""The public interface to the engine, for one stream."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from streamseg.engine.downmix import Downmixer
from streamseg.engine.grid import FRAMES_PER_SECOND, LAG_COUNT, SAMPLE_RATE
from streamseg.engine.pipeline import ScorePipeline
from streamseg.engine.preprocessing import Preprocessor
from streamseg.engine.scores import create_scores
from streamseg.engine.stages.ward_clustering import build_dendrogram
from streamseg.errors import AudioError
from streamseg.events import Boundary, Tier, validate_tiers
from streamseg.model.assembly import build_acoustic_model, build_decoder
from streamseg.model.loading import Model, load_model
from streamseg.pcm import PcmDecoder, validate_sample_rate
from streamseg.sample_formats import is_bytes_like
from streamseg.settings import Settings, preset_settings


class Segmenter:
    """Finds speech, word and phone boundaries in one stream of audio.

    The boundaries do not depend on how the audio is split into `feed` calls. They are final, and
    their samples increase within each tier. All kernels are compiled once the constructor returns.

    Args:
        sample_rate: of the audio to be fed, in Hz.
        preset: "default", "low-latency", "accurate" or "paper".
        tiers: the tiers to compute; by default speech, word and phone.
        settings: used instead of `preset`; see `streamseg.preset_settings`.
        model: another segmenter's `model`, used instead of the one that `settings` select.
        start: the index of the first sample to be fed.

    Attributes:
        latency: per tier, the most seconds of audio needed past a boundary to emit it.

    Raises:
        StreamsegError: if an argument is invalid, or the model cannot be loaded.

    Example:
        >>> segmenter = Segmenter(48_000)
        >>> boundaries = segmenter.feed(np.zeros(960, np.float32))
        >>> boundaries + segmenter.finish()
        []
    """

    def __init__(
        self,
        sample_rate: int = 16_000,
        preset: str = "default",
        *,
        tiers: Iterable[str] | None = None,
        settings: Settings | None = None,
        model: Model | None = None,
        start: int = 0,
    ) -> None:
        self.sample_rate = validate_sample_rate(sample_rate)
        self.tiers = validate_tiers(tiers)
        self.settings = settings or preset_settings(preset)
        self.model = model or load_model(self.settings)
        self._start_sample = start
        self.reset()
        _precompile_kernels(self.model, self.settings, self.tiers)
        delay_seconds = self._pipeline.delay_seconds
        self.latency: dict[Tier, float] = {
            tier: self._decoder.latency_frames[tier] / FRAMES_PER_SECOND + delay_seconds
            for tier in self.tiers
        }

    def reset(self) -> None:
        """Discard the stream, finished or not, and start a new one. Nothing is loaded again."""
        acoustic_model = build_acoustic_model(self.model, self.settings, self.tiers)
        self._pipeline = ScorePipeline(self.sample_rate, acoustic_model)
        self._decoder = build_decoder(
            self.model.manifest, self.settings, self.sample_rate, self.tiers, self._start_sample
        )
        self._pcm_decoder = PcmDecoder.from_encoding("s16le")
        self._latest_scores = create_scores(1)
        self._is_finished = False

    @property
    def is_speaking(self) -> bool:
        """Whether an utterance has started and not yet ended."""
        return self._decoder.is_speaking

    @property
    def position(self) -> int:
        """The index of the next sample to be fed."""
        return self._start_sample + self._pipeline.sample_count

    @property
    def speech_probability(self) -> float:
        """The probability that the newest audio is speech. It trails that by at most 40 ms."""
        # Indexing by field name is several times faster than a NumPy record's attributes.
        scores = self._latest_scores[-1]
        if scores["is_gated"]:
            return 0.0
        lag = self.model.manifest.decoder.speech_probability_lag
        return float(scores["in_word_probabilities"][lag])

    @property
    def watermarks(self) -> dict[Tier, int]:
        """Per tier, the sample before which no more boundaries will come."""
        position = self.position
        if self._is_finished:
            return dict.fromkeys(self.latency, position)
        return {
            tier: max(self._start_sample, position - math.ceil(seconds * self.sample_rate))
            for tier, seconds in self.latency.items()
        }

    def feed(self, samples: ArrayLike | bytes | bytearray | memoryview) -> list[Boundary]:
        """Process the next samples.

        Args:
            samples: floats with full scale at 1, int16 or int32, shaped (samples,) or (samples,
                channels); or bytes of 16-bit little-endian mono, split anywhere.

        Returns:
            The boundaries that became final, in the order in which they did.

        Raises:
            StreamsegError: if `samples` has another shape or type, or the stream has finished.
        """
        if self._is_finished:
            raise AudioError(
                f"the stream finished at sample {self.position}; call reset() to start another"
            )
        if is_bytes_like(samples):
            samples = self._pcm_decoder.feed(bytes(samples))
        boundaries = []
        for scores in self._pipeline.feed(samples):
            boundaries += self._decoder.decode(scores)
            self._latest_scores = scores
        return boundaries

    def finish(self) -> list[Boundary]:
        """End the stream, and return its remaining boundaries, which close every open unit."""
        if self._is_finished:
            return []
        self._is_finished = True
        return self._decoder.finish(self._pipeline.finish(), self._pipeline.sample_count)


@lru_cache(maxsize=16)
def _precompile_kernels(model: Model, settings: Settings, tiers: tuple[Tier, ...]) -> None:
    """Run every kernel once, so that none is compiled or loaded in the middle of a stream."""
    # Stereo at another rate also runs the downmixer and the resampler.
    sample_rate = SAMPLE_RATE // 2
    mono = Downmixer(sample_rate).feed(np.zeros((sample_rate // 5, 2), np.float32))
    audio = Preprocessor(sample_rate).feed(mono)
    acoustic_model = build_acoustic_model(model, settings, tiers)
    posteriors = acoustic_model.front_end.compute_posteriors(audio, is_final=True)
    scores = create_scores(len(posteriors.frame_probabilities))
    for stage in acoustic_model.stages:
        # Some kernels run only where there is a candidate.
        scores["candidate_probabilities"] = 1
        scores["candidate_lags"] = LAG_COUNT // 2
        stage.update_scores(posteriors, scores)
    build_dendrogram(np.zeros((2, 1), np.float32))
    build_decoder(model.manifest, settings, SAMPLE_RATE, tiers).decode(scores)
