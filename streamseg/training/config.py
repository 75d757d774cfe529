"""The configuration of a training run, and the schedule that follows from it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from streamseg.events import Tier
from streamseg.settings import Settings, preset_settings
from streamseg.training.data.scenes import Recording

#: The learning rate rises linearly over the first batches, and falls to 0 over the last fraction.
WARM_UP_BATCH_COUNT = 25
DECAY_FRACTION = 0.7
#: The *cooldown* is this last fraction of the batches, in which less speech is augmented.
COOLDOWN_FRACTION = 0.12


@dataclass(frozen=True)
class Schedule:
    """For how many batches, and at what learning rate, a network is trained."""

    batch_count: int
    peak_learning_rate: float

    @property
    def cooldown_start(self) -> int:
        """The index of the first batch of the cooldown."""
        return self.batch_count - round(self.batch_count * COOLDOWN_FRACTION)

    def compute_learning_rate(self, batch_index: int) -> float:
        """Return the learning rate for `batch_index`, which counts from 0."""
        warm_up_factor = (batch_index + 1) / WARM_UP_BATCH_COUNT
        decay_factor = (1 - batch_index / self.batch_count) / DECAY_FRACTION
        return self.peak_learning_rate * min(warm_up_factor, 1, decay_factor)


NEW_NETWORK_SCHEDULE = Schedule(batch_count=9350, peak_learning_rate=4e-3)
FINE_TUNING_SCHEDULE = Schedule(batch_count=100, peak_learning_rate=3e-4)
NEW_HEAD_SCHEDULE = Schedule(batch_count=1100, peak_learning_rate=2.5e-3)


@dataclass(frozen=True)
class TrainingConfig:
    """Everything that determines the result of a training run.

    Attributes:
        recording_paths: speech, with or without label files.
        noise_paths: recordings without speech, for augmentation.
        room_response_paths: impulse responses that start at the direct path, for augmentation.
        tier_names: the name of each tier in the label files, where it is not the default.
        semivowel_rule: whether to correct ARPAbet labels from a forced aligner.
        preset: the preset that the model is for.
        base_model: the model to fine-tune: a directory, or "default". None trains a new one.
        anchor_weight: from 0 to 1, the weight of the base model's outputs in the boundary targets.
        encoder_name: the encoder for a new head, by its name on Hugging Face.
        encoder_directory: the directory of the encoder's weights; None to download them.
        batch_count: the number of batches; None for the default schedule's.
        learning_rate: the peak learning rate; None for the default schedule's.
        ensemble_minutes: the duration of the ensemble's audio; None for the preset's default.
        seed: the seed of every random draw.
    """

    recording_paths: list[Path]
    noise_paths: list[Path]
    room_response_paths: list[Path]
    tier_names: dict[Tier, str] = field(default_factory=dict)
    semivowel_rule: bool = False
    preset: str = "default"
    base_model: str | None = None
    anchor_weight: float = 0.0
    encoder_name: str | None = None
    encoder_directory: Path | None = None
    batch_count: int | None = None
    learning_rate: float | None = None
    ensemble_minutes: float | None = None
    seed: int = 0

    def build_settings(self, preset: str) -> Settings:
        """Return the engine's settings for `preset`, with this run's encoder directory."""
        return preset_settings(preset, {"accurate": {"encoder": self.encoder_directory}})

    def build_schedule(self, default: Schedule) -> Schedule:
        """Return `default`, overridden by the batch count and the learning rate that are set."""
        return Schedule(
            batch_count=default.batch_count if self.batch_count is None else self.batch_count,
            peak_learning_rate=self.learning_rate or default.peak_learning_rate,
        )

    def compute_fingerprint(self, recordings: Iterable[Recording]) -> str:
        """Return a digest that two runs share only if their networks get the same updates.

        It names the checkpoint file, so any change to the hashed bytes prevents resuming a run.
        """
        options = (
            self.base_model,
            self.anchor_weight,
            self.encoder_name,
            self.batch_count,
            self.learning_rate,
            self.seed,
            [path.name for path in self.noise_paths + self.room_response_paths],
        )
        digest = hashlib.sha256(repr(options).encode())
        for recording in recordings:
            digest.update(recording.targets.tobytes())
        return digest.hexdigest()[:12]
