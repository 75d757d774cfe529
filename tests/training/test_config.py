"""The training configuration."""

from pathlib import Path

import numpy as np

from streamseg.annotations.intervals import Interval
from streamseg.training.config import TrainingConfig
from streamseg.training.data.scenes import Recording
from streamseg.training.data.targets import Vocabulary, compute_targets


def test_the_fingerprint_matches_the_names_of_existing_checkpoints():
    labels = {
        "word": [Interval(0.1, 0.4, "see")],
        "phone": [Interval(0.1, 0.2, "s"), Interval(0.2, 0.4, "iy")],
    }
    targets = compute_targets(labels, 50, Vocabulary(phones=["iy", "s"], words=["see"]))
    config = TrainingConfig(
        recording_paths=[],
        noise_paths=[Path("noise/rain.wav")],
        room_response_paths=[Path("rooms/hall.wav")],
        base_model="default",
        anchor_weight=0.5,
        batch_count=7,
        seed=3,
    )
    recording = Recording(np.zeros(8000, np.int16), targets)
    assert config.compute_fingerprint([recording]) == "d8e2313c329a"
