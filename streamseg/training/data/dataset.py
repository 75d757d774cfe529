"""The seeded source of augmented scenes from which every part of a model is trained."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.grid import FRAMES_PER_SECOND
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    PHONE_BOUNDARY_OUTPUT,
    SYLLABLE_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
)
from streamseg.engine.scores import Candidates
from streamseg.training.data.augmentation import Augmenter
from streamseg.training.data.scenes import SceneGenerator
from streamseg.training.data.targets import Targets

EXAMPLE_SECONDS = 20
#: About 26 dB below full scale, a typical level for recorded speech.
EXAMPLE_RMS = np.float32(0.05)
#: A peak in the targets that exceeds this is a reference boundary.
MIN_BOUNDARY_PROBABILITY = 0.35
#: By output, the distance from a reference boundary within which a boundary is correct.
TOLERANCE_SECONDS = {
    PHONE_BOUNDARY_OUTPUT: 0.02,
    WORD_BOUNDARY_OUTPUT: 0.05,
    SYLLABLE_BOUNDARY_OUTPUT: 0.05,
}
#: Separates the random stream of an example from that of the batch with the same index.
_EXAMPLE_STREAM_ID = 1


class Example(NamedTuple):
    """A scene for fitting the ensemble, the projection and the decoder.

    Attributes:
        audio: (frames * 160,), at 16 kHz.
        frame_probabilities: (frames, outputs), the targets.
    """

    audio: Float32Array
    frame_probabilities: Float32Array

    @property
    def is_in_word(self) -> NDArray[np.bool_]:
        """Whether each frame is inside a word, (frames,)."""
        return self.frame_probabilities[:, IN_WORD_OUTPUT] > 0.5

    def find_boundary_times(self, output: int) -> Float64Array:
        """Return the reference boundaries in seconds: the interpolated peaks of `output`."""
        probabilities = self.frame_probabilities[:, output]
        left = probabilities[:-2]
        centre = probabilities[1:-1]
        right = probabilities[2:]
        is_peak = (centre > left) & (centre >= right) & (centre > MIN_BOUNDARY_PROBABILITY)
        vertex_offsets = (right - left)[is_peak] / (2 * centre - left - right)[is_peak] / 2
        return np.asarray((np.flatnonzero(is_peak) + 1 + vertex_offsets) / FRAMES_PER_SECOND)

    def match_candidates(self, candidates: Candidates, output: int) -> NDArray[np.bool_]:
        """Return whether each candidate is a correct boundary of `output`, (candidates,).

        Each reference boundary matches at most one candidate, the most probable ones first.
        """
        is_correct = np.zeros(len(candidates.times), bool)
        # Infinity marks a matched boundary. Appending one keeps the array from being empty.
        unmatched_times = np.append(self.find_boundary_times(output), np.inf)
        for index in np.argsort(-candidates.probabilities):
            distances = np.abs(unmatched_times - candidates.times[index])
            nearest_index = distances.argmin()
            if distances[nearest_index] <= TOLERANCE_SECONDS[output]:
                is_correct[index] = True
                unmatched_times[nearest_index] = np.inf
        return is_correct


@dataclass(frozen=True)
class AugmentedDataset:
    """An unlimited supply of scenes, and the seed of everything that is drawn from it."""

    scenes: SceneGenerator
    augmenter: Augmenter
    seed: int

    def generate_scene(
        self,
        frame_count: int,
        rng: Generator,
        *,
        augmentation_probability: float,
        allow_digital_silence: bool = False,
    ) -> tuple[Float32Array, Targets]:
        """Return what `SceneGenerator.generate_scene` does, augmented with the given probability.

        Unless `allow_digital_silence`, a scene without speech is always augmented.
        """
        audio, targets = self.scenes.generate_scene(frame_count, rng)
        needs_noise = not allow_digital_silence and not audio.any()
        if rng.random() < augmentation_probability or needs_noise:
            audio = self.augmenter.augment_speech(audio, rng, self.scenes.generate_babble)
        return audio, targets

    def generate_examples(
        self, minutes: float, *, augmentation_probability: float
    ) -> Iterator[Example]:
        """Yield examples that total about `minutes`, and at least one. Each call repeats them."""
        example_count = max(1, round(minutes * 60 / EXAMPLE_SECONDS))
        frame_count = EXAMPLE_SECONDS * FRAMES_PER_SECOND
        for index in range(example_count):
            rng = np.random.default_rng([self.seed, index, _EXAMPLE_STREAM_ID])
            audio, targets = self.generate_scene(
                frame_count, rng, augmentation_probability=augmentation_probability
            )
            yield Example(audio * EXAMPLE_RMS, targets["frame_probabilities"].astype(np.float32))
