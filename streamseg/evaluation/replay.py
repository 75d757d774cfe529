"""A recording's scores, computed once so that the decoder can run on them many times."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.pipeline import AcousticModel, ScorePipeline
from streamseg.engine.scores import Scores, create_scores
from streamseg.events import DEFAULT_TIERS, Tier
from streamseg.model.assembly import build_decoder
from streamseg.model.manifest import Manifest
from streamseg.offline import Segmentation
from streamseg.settings import Settings


@dataclass(frozen=True)
class Replay:
    """The input of the decoder for a whole recording.

    Attributes:
        scores: shape (steps,); the scores that the live engine computes before the recording ends.
        final_scores: shape (steps,); the scores that it computes when the recording ends.
        sample_rate: the recording's sample rate in Hz.
        sample_count: the recording's length in samples.
    """

    scores: Scores
    final_scores: Scores
    sample_rate: int
    sample_count: int

    @classmethod
    def from_audio(
        cls, blocks: Iterable[Float32Array], sample_rate: int, acoustic_model: AcousticModel
    ) -> Self:
        """Run a new `acoustic_model` over a recording's `blocks`, each shaped (samples,)."""
        pipeline = ScorePipeline(sample_rate, acoustic_model)
        score_blocks = [scores for block in blocks for scores in pipeline.feed(block)]
        empty_scores = create_scores(0)
        scores = np.concatenate([empty_scores, *score_blocks], dtype=empty_scores.dtype)
        return cls(scores, pipeline.finish(), sample_rate, pipeline.sample_count)

    @property
    def duration(self) -> float:
        """The length of the recording, in seconds."""
        return self.sample_count / self.sample_rate

    def decode(
        self, manifest: Manifest, settings: Settings, tiers: Collection[Tier] = DEFAULT_TIERS
    ) -> Segmentation:
        """Return the live engine's result.

        `manifest` and `settings` may differ from those of the recorded run only in values that
        the decoder reads.
        """
        decoder = build_decoder(manifest, settings, self.sample_rate, tiers)
        boundaries = decoder.decode(self.scores)
        boundaries += decoder.finish(self.final_scores, self.sample_count)
        return Segmentation(boundaries, self.sample_rate, self.duration, tiers=tuple(tiers))
