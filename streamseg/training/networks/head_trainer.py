"""Trains the head of an `accurate` model on labelled speech. The encoder stays frozen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from streamseg.engine.grid import FRAME_SAMPLES, FRAMES_PER_STEP
from streamseg.engine.models.whisper_encoder import WhisperEncoder
from streamseg.engine.models.whisper_head import HeadInputs, WhisperHead, prepare_inputs
from streamseg.engine.parameters import WhisperHeadParameters
from streamseg.training.config import Schedule
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.targets import (
    PROBABILITY_SCALE,
    TargetFields,
    Targets,
    split_target_fields,
)
from streamseg.training.networks.optimizer import MuonAdamW
from streamseg.training.networks.trainer import Checkpoint, Trainer, compute_class_loss

#: A batch has this many frames, in windows of one length, which is drawn from the choices.
BATCH_FRAMES = 3200
WINDOW_FRAME_CHOICES = (200, 400, 400, 400, 800, 800)
#: A live window starts anywhere, even inside a word, so a scene's first frames are often cropped.
CROP_PROBABILITY = 0.6
MAX_CROP_FRAMES = 100
AUGMENTATION_PROBABILITY = 0.7
#: The encoder pass is expensive, so each new batch is followed by one of this many cached ones.
REPLAY_BUFFER_SIZE = 500

#: The weights of the losses of the frame probabilities, in the order of the outputs.
OUTPUT_LOSS_WEIGHTS = (4.0, 6.0, 1.0, 1.0, 2.0)
#: The weights of the losses of the phones, the phone positions and the words.
CLASS_LOSS_WEIGHTS = (0.5, 0.4, 0.25)
#: The word changes slowly and is the most expensive output, so it is trained at fewer steps.
WORD_STRIDE_STEPS = 2


class HeadBatch(NamedTuple):
    """Windows of equal length, on the encoder's device.

    Attributes:
        encoded: (windows, steps, encoder outputs), in float16 to keep the replay buffer small.
        log_mel: (windows, frames, 2 * bands).
        targets: (windows, frames, ...).
    """

    encoded: Tensor
    log_mel: Tensor
    targets: TargetFields[Tensor]


@dataclass(frozen=True)
class HeadBatches:
    """An unlimited sequence in which each batch depends only on the dataset and its index."""

    dataset: AugmentedDataset
    encoder: WhisperEncoder
    parameters: WhisperHeadParameters

    def __getitem__(self, index: int) -> HeadBatch:
        rng = np.random.default_rng([self.dataset.seed, index])
        window_frames = int(rng.choice(WINDOW_FRAME_CHOICES))
        window_count = BATCH_FRAMES // window_frames
        windows = [self._generate_window(window_frames, rng) for _ in range(window_count)]
        audio = np.stack([inputs.audio for inputs, _ in windows])
        log_mel = np.stack([inputs.log_mel for inputs, _ in windows])
        target_fields = split_target_fields(np.stack([targets for _, targets in windows]))
        return HeadBatch(
            encoded=self.encoder(self._move_to_device(audio)).half(),
            log_mel=self._move_to_device(log_mel),
            targets=TargetFields(*map(self._move_to_device, target_fields)),
        )

    def _generate_window(self, frame_count: int, rng: Generator) -> tuple[HeadInputs, Targets]:
        crop_frames = int(rng.integers(MAX_CROP_FRAMES))
        start_frame = crop_frames if rng.random() < CROP_PROBABILITY else 0
        audio, targets = self.dataset.generate_scene(
            start_frame + frame_count,
            rng,
            augmentation_probability=AUGMENTATION_PROBABILITY,
            allow_digital_silence=True,
        )
        inputs = prepare_inputs(audio[start_frame * FRAME_SAMPLES :], self.parameters)
        return inputs, targets[start_frame:]

    def _move_to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.encoder.device)


class HeadTrainer(Trainer):
    """Trains a new head on `batches`.

    A checkpoint omits the replay buffer and the dropout's random state, so the weights of a resumed
    run differ slightly from those of an uninterrupted one.

    Attributes:
        head: the network under training, on the encoder's device.
    """

    checkpoint_interval = 50

    def __init__(self, batches: HeadBatches, schedule: Schedule) -> None:
        torch.manual_seed(batches.dataset.seed)
        encoder = batches.encoder
        head = WhisperHead(batches.parameters, encoder.output_size).to(encoder.device)
        hidden_layers = [
            head.encoder_projection,
            head.spectrum_layers[1:],
            head.downsampling,
            head.upsampling,
            head.step_layers,
            head.frame_layers,
        ]
        super().__init__(MuonAdamW(head, hidden_layers), schedule)
        self.head = head
        self._batches = batches

    def compute_loss(self, batch: HeadBatch) -> Tensor:
        """Return the weighted sum of the head's losses on `batch`, as a scalar."""
        head = self.head
        targets = batch.targets
        outputs = head(batch.encoded.float(), batch.log_mel)
        frame_losses = binary_cross_entropy_with_logits(
            outputs.frame_logits, targets.frame_probabilities, reduction="none"
        )
        phone_loss = compute_class_loss(
            outputs.phone_logits, targets.phone_probabilities / PROBABILITY_SCALE
        )
        phone_position_loss = compute_class_loss(
            head.phone_position_output(outputs.context),
            targets.phone_positions[:, ::FRAMES_PER_STEP],
        )
        word_loss = compute_class_loss(
            head.word_output(outputs.context[:, ::WORD_STRIDE_STEPS]),
            targets.word_classes[:, :: WORD_STRIDE_STEPS * FRAMES_PER_STEP],
        )
        class_losses = torch.stack([phone_loss, phone_position_loss, word_loss])
        losses = torch.cat([frame_losses.mean(dim=(0, 1)), class_losses])
        return losses @ losses.new_tensor(OUTPUT_LOSS_WEIGHTS + CLASS_LOSS_WEIGHTS)

    def train_on_batch(self, batch: HeadBatch) -> float:
        """Take one optimizer step on `batch`, and return the loss before that step."""
        loss = self.compute_loss(batch)
        self._update_parameters(loss)
        return float(loss.item())

    @override
    def _train_on_batches(self, batch_indices: range) -> Iterator[float]:
        replay_buffer: list[HeadBatch] = []
        rng = np.random.default_rng(batch_indices.start)
        for index in batch_indices:
            if len(replay_buffer) == REPLAY_BUFFER_SIZE:
                del replay_buffer[rng.integers(len(replay_buffer))]
            batch = self._batches[index]
            replay_buffer.append(batch)
            loss = self.train_on_batch(batch)
            self.train_on_batch(replay_buffer[rng.integers(len(replay_buffer))])
            yield loss

    @override
    def _export_state(self) -> Checkpoint:
        return {"head": self.head.get_stored_tensors()}

    @override
    def _import_state(self, checkpoint: Checkpoint) -> None:
        self.head.load_stored_tensors(checkpoint["head"])
