"""Generates the streaming network's batches: a new scene for each of several parallel streams."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamseg.arrays import Float32Array
from streamseg.engine.features import mel
from streamseg.engine.grid import (
    FRAME_SAMPLES,
    FRAMES_PER_STEP,
    HOP_SAMPLES,
    LAG_COUNT,
    SPECTRA_PER_STEP,
    WINDOW_SAMPLES,
)
from streamseg.training.data.augmentation import draw_equalizer_gains, simulate_noise_suppression
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.targets import (
    TargetFields,
    Targets,
    create_silence_targets,
    split_target_fields,
)

#: A stream may keep its state from the previous batch, so that training covers long streams.
CONTINUATION_PROBABILITY = 0.5
AUGMENTATION_PROBABILITY = 0.85
COOLDOWN_AUGMENTATION_PROBABILITY = 0.5
NOISE_SUPPRESSION_PROBABILITY = 0.06

#: The speaking rate, relative to the recording's, is uniform in one of these ranges.
TEMPO_RANGE = (0.85, 1.25)
SLOW_TEMPO_RANGE = (0.55, 0.85)
SLOW_TEMPO_PROBABILITY = 0.12
#: The natural logarithm of the filterbank's warp is normal, and clipped.
LOG_WARP_STD = 0.08
MAX_LOG_WARP = 0.2
#: The base-10 logarithm of the speech's RMS is normal.
LOG_RMS_MEAN = -1.5
LOG_RMS_STD = 0.4


class StreamingBatch[Array](NamedTuple):
    """One scene for each stream, as arrays or as tensors.

    Attributes:
        mel_power: (streams, spectra, bands).
        is_continuation: (streams,), whether the stream keeps its state from the previous batch.
        targets: (LAG_COUNT + frames + 1, streams, ...), from LAG_COUNT frames before the audio.
    """

    mel_power: Array
    is_continuation: Array
    targets: TargetFields[Array]


@dataclass(frozen=True)
class StreamingBatches:
    """An unlimited sequence in which each batch depends only on these fields and its index.

    Attributes:
        dataset: the source of the scenes, and of the seed.
        cooldown_start: from this index on, fewer scenes are augmented.
        batch_size: the number of streams.
        step_count: the length of each stream's scene, in steps of 20 ms.
    """

    dataset: AugmentedDataset
    cooldown_start: int
    batch_size: int = 32
    step_count: int = 500

    def __getitem__(self, index: int) -> StreamingBatch[np.ndarray]:
        rng = np.random.default_rng([self.dataset.seed, index])
        is_continuation = rng.random(self.batch_size) < CONTINUATION_PROBABILITY
        is_cooldown = index >= self.cooldown_start
        streams = [
            self._generate_stream(rng, is_continuation=continues, is_cooldown=is_cooldown)
            for continues in is_continuation
        ]
        mel_powers, targets = zip(*streams, strict=True)
        target_fields = split_target_fields(np.stack(targets, axis=1))
        return StreamingBatch(np.stack(mel_powers), is_continuation, target_fields)

    def _generate_stream(
        self, rng: Generator, *, is_continuation: bool, is_cooldown: bool
    ) -> tuple[Float32Array, Targets]:
        """Return one stream's band powers, (spectra, bands), and its targets."""
        # Changing the hop changes the tempo, and warping the filters the voice, with no resampling.
        tempo_range = SLOW_TEMPO_RANGE if rng.random() < SLOW_TEMPO_PROBABILITY else TEMPO_RANGE
        hop_samples = round(HOP_SAMPLES * rng.uniform(*tempo_range))
        warp = np.exp(np.clip(rng.normal(0, LOG_WARP_STD), -MAX_LOG_WARP, MAX_LOG_WARP))

        sample_count = 1 + WINDOW_SAMPLES + hop_samples * (self.step_count * SPECTRA_PER_STEP - 1)
        probability = COOLDOWN_AUGMENTATION_PROBABILITY if is_cooldown else AUGMENTATION_PROBABILITY
        audio, targets = self.dataset.generate_scene(
            math.ceil(sample_count / FRAME_SAMPLES) + 1, rng, augmentation_probability=probability
        )
        audio = audio[:sample_count] * np.float32(10 ** rng.normal(LOG_RMS_MEAN, LOG_RMS_STD))
        if not is_continuation:
            # The engine's context before the start of a stream is zero.
            audio[: mel.CONTEXT_SAMPLES] = 0

        mel_power = mel.compute_mel_power(audio, hop_samples=hop_samples, warp=warp)
        mel_power *= draw_equalizer_gains(rng)
        if rng.random() < NOISE_SUPPRESSION_PROBABILITY:
            mel_power = simulate_noise_suppression(mel_power, rng)
        return mel_power, _resample_targets(targets, hop_samples, self.step_count * FRAMES_PER_STEP)


def _resample_targets(targets: Targets, hop_samples: int, frame_count: int) -> Targets:
    """Return the targets of frames -LAG_COUNT to `frame_count`, for spectra `hop_samples` apart.

    Frame probabilities are interpolated at each frame's start. Classes are taken from its centre.
    """
    # The engine centres its first spectrum one hop before sample 0.
    engine_offsets = np.arange(-LAG_COUNT, frame_count + 1) * FRAME_SAMPLES + HOP_SAMPLES
    first_spectrum_centre = 1 + WINDOW_SAMPLES / 2
    scene_samples = first_spectrum_centre + engine_offsets * hop_samples / HOP_SAMPLES
    # One frame of silence stands for all the time before the scene.
    padded_targets = np.concatenate([create_silence_targets(1), targets])
    last_index = len(padded_targets) - 1
    start_positions = scene_samples / FRAME_SAMPLES + 1
    centre_positions = start_positions + hop_samples / HOP_SAMPLES / 2
    resampled = padded_targets[centre_positions.astype(int).clip(0, last_index)]

    probabilities = padded_targets["frame_probabilities"].astype(np.float32)
    indices = start_positions.astype(int).clip(0, last_index - 1)
    fractions = (start_positions - indices).clip(0, 1)[:, None]
    resampled["frame_probabilities"] = (
        probabilities[indices] * (1 - fractions) + probabilities[indices + 1] * fractions
    )
    return np.asarray(resampled)
