"""The training of a head on Whisper's smallest encoder."""

import pytest

from streamseg import preset_settings
from streamseg.model.loading import load_model
from streamseg.training.recipe import WARM_UP_BATCH_COUNT, Schedule
from tests.support import needs

pytestmark = needs.accurate

#: With the warm-up, the first batch has a learning rate of 0.002.
SCHEDULE = Schedule(batch_count=1, peak_learning_rate=0.002 * WARM_UP_BATCH_COUNT)


@pytest.fixture
def head_batches(augmented_dataset, monkeypatch):
    """Batches of one short window, for a small head."""
    from streamseg.model.whisper_loading import load_encoder
    from streamseg.training.networks import head_trainer

    monkeypatch.setattr(head_trainer, "BATCH_FRAMES", 400)
    monkeypatch.setattr(head_trainer, "WINDOW_FRAME_CHOICES", (400,))
    bundled_parameters = load_model(preset_settings("accurate")).manifest.head
    sizes = {"step_channel_count": 32, "frame_channel_count": 16}
    encoder = load_encoder("openai/whisper-tiny", [1], None)
    parameters = bundled_parameters.model_copy(update=sizes)
    return head_trainer.HeadBatches(augmented_dataset, encoder, parameters)


def build_trainer(batches):
    from streamseg.training.networks.head_trainer import HeadTrainer

    return HeadTrainer(batches, SCHEDULE)


def compute_loss_without_dropout(trainer, batch):
    trainer.head.eval()
    loss = trainer.compute_loss(batch).item()
    trainer.head.train()
    return loss


def test_training_lowers_the_loss_on_a_fixed_batch(head_batches):
    trainer = build_trainer(head_batches)
    batch = head_batches[0]
    initial_loss = compute_loss_without_dropout(trainer, batch)
    for _ in range(10):
        trainer.train_on_batch(batch)
    assert compute_loss_without_dropout(trainer, batch) < 0.8 * initial_loss


def test_a_checkpoint_restores_the_head(head_batches, tmp_path):
    trainer = build_trainer(head_batches)
    list(trainer.train_remaining_batches(tmp_path / "checkpoint.pt"))

    restored_trainer = build_trainer(head_batches)
    assert list(restored_trainer.train_remaining_batches(tmp_path / "checkpoint.pt")) == []

    restored_tensors = restored_trainer.head.get_stored_tensors()
    for name, expected in trainer.head.get_stored_tensors().items():
        assert restored_tensors[name].equal(expected), name
