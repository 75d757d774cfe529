"""The checkpoints of the streaming network's trainer."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from streamseg import preset_settings
from streamseg.model.loading import load_model
from streamseg.training.networks.streaming_batches import StreamingBatches
from streamseg.training.recipe import Schedule
from tests.support import needs

pytestmark = needs.torch


class TrainingResult(NamedTuple):
    losses: list
    arrays: dict
    checkpoint_path: Path


def build_trainer(dataset):
    from streamseg.training.networks.streaming_trainer import UNROLL_STEPS, StreamingTrainer

    manifest = load_model(preset_settings()).manifest
    parameters = manifest.network.model_copy(update={"hidden_size": 32})
    batches = StreamingBatches(dataset, cooldown_start=2, batch_size=2, step_count=UNROLL_STEPS)
    schedule = Schedule(batch_count=3, peak_learning_rate=0.01)
    return StreamingTrainer(parameters, manifest.features, batches, schedule)


def train_to_end(dataset, checkpoint_path):
    trainer = build_trainer(dataset)
    losses = list(trainer.train_remaining_batches(checkpoint_path))
    return TrainingResult(losses, trainer.network.to_arrays(), checkpoint_path)


@pytest.fixture(scope="module")
def uninterrupted_run(augmented_dataset, tmp_path_factory):
    return train_to_end(augmented_dataset, tmp_path_factory.mktemp("run") / "checkpoint.pt")


@pytest.fixture(scope="module")
def resumed_run(augmented_dataset, tmp_path_factory):
    """A run that is interrupted after its first batch, and resumed by another trainer."""
    checkpoint_path = tmp_path_factory.mktemp("run") / "checkpoint.pt"
    trainer = build_trainer(augmented_dataset)
    trainer.checkpoint_interval = 1
    next(trainer.train_remaining_batches(checkpoint_path))
    return train_to_end(augmented_dataset, checkpoint_path)


@pytest.fixture(scope="module")
def checkpoint(uninterrupted_run):
    import torch

    return torch.load(uninterrupted_run.checkpoint_path, weights_only=True)


def test_a_resumed_run_has_the_same_remaining_losses(uninterrupted_run, resumed_run):
    assert resumed_run.losses == uninterrupted_run.losses[1:]


def test_a_resumed_run_reaches_the_same_weights(uninterrupted_run, resumed_run):
    for name, expected in uninterrupted_run.arrays.items():
        assert np.array_equal(resumed_run.arrays[name], expected), name


def test_a_checkpoint_keeps_its_stored_keys(checkpoint):
    assert set(checkpoint) == {"done", "optimiser", "modules", "state", "anchor_state", "levels"}
    assert set(checkpoint["optimiser"]) == {"momenta", "adam"}


def test_a_checkpoint_keeps_the_names_and_order_of_its_modules(checkpoint):
    module_names = dict.fromkeys(name.rpartition(".")[0] for name in checkpoint["modules"])
    assert list(module_names) == [
        *("0.entry", "0.summary", "0.curves", "0.classes"),
        *("0.front.0.mix", "0.front.1.mix", "0.front.2.mix"),
        *("0.norm", "0.lower", "0.upper", "0.readout.mix"),
        *("1.places", "1.words"),
    ]
