"""The resumable training loop and the classification loss, which both trainers use.

A batch depends only on the seed and its index. A checkpoint therefore needs no data: it holds the
number of completed batches, the optimizer's state, and what the subclass adds.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from streamseg.files import write_atomically
from streamseg.training.config import Schedule
from streamseg.training.networks.optimizer import MuonAdamW

#: Tensors and plain values. The keys are a file format, so they do not follow the code's names.
type Checkpoint = dict[str, Any]

_BATCH_COUNT_KEY = "done"
_OPTIMIZER_KEY = "optimiser"


class Trainer(ABC):
    """Trains a network batch by batch, saving checkpoints from which it can resume.

    Attributes:
        schedule: the number of batches, and their learning rates.
        checkpoint_interval: the number of batches between two checkpoints.
        completed_batch_count: the batches trained on, including those in a restored checkpoint.
    """

    checkpoint_interval: int

    def __init__(self, optimizer: MuonAdamW, schedule: Schedule) -> None:
        self.schedule = schedule
        self.completed_batch_count = 0
        self._optimizer = optimizer

    def train_remaining_batches(self, checkpoint_path: Path) -> Iterator[float]:
        """Restore `checkpoint_path` if it exists, and train to the end of the schedule.

        Yields:
            Each batch's loss, after any checkpoint that is due has been saved.

        Raises:
            OutputError: if a checkpoint cannot be written.
        """
        if checkpoint_path.exists():
            self._restore_checkpoint(checkpoint_path)
        batch_count = self.schedule.batch_count
        for loss in self._train_on_batches(range(self.completed_batch_count, batch_count)):
            self.completed_batch_count += 1
            is_last_batch = self.completed_batch_count == batch_count
            if is_last_batch or self.completed_batch_count % self.checkpoint_interval == 0:
                self._save_checkpoint(checkpoint_path)
            yield loss

    @abstractmethod
    def _train_on_batches(self, batch_indices: range) -> Iterator[float]:
        """Train on each batch in turn, with `_update_parameters`, and yield its loss."""

    @abstractmethod
    def _export_state(self) -> Checkpoint:
        """Return the weights, and any other state that passes from one batch to the next."""

    @abstractmethod
    def _import_state(self, checkpoint: Checkpoint) -> None:
        """Restore what `_export_state` returned."""

    def _update_parameters(self, loss: Tensor) -> None:
        """Take one optimizer step, at the current batch's learning rate."""
        learning_rate = self.schedule.compute_learning_rate(self.completed_batch_count)
        self._optimizer.update_parameters(loss, learning_rate)

    def _save_checkpoint(self, path: Path) -> None:
        checkpoint = {
            _BATCH_COUNT_KEY: self.completed_batch_count,
            _OPTIMIZER_KEY: self._optimizer.state_dict(),
            **self._export_state(),
        }
        with write_atomically(path, overwrite=True) as temporary_path:
            torch.save(checkpoint, temporary_path)

    def _restore_checkpoint(self, path: Path) -> None:
        checkpoint = torch.load(path, weights_only=True)
        self.completed_batch_count = checkpoint[_BATCH_COUNT_KEY]
        self._import_state(checkpoint)
        self._optimizer.load_state_dict(checkpoint[_OPTIMIZER_KEY])


def compute_class_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean cross-entropy. A target of UNKNOWN_CLASS counts, with a loss of 0.

    Args:
        logits: (..., classes).
        targets: class indices, (...), or probabilities, (..., classes).
    """
    logit_rows = logits.flatten(0, -2)
    target_rows = targets.flatten(0, logits.ndim - 2)
    return cross_entropy(logit_rows, target_rows, reduction="sum") / len(logit_rows)
