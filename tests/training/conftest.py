"""A small corpus: the demo clip, labelled by the bundled model."""

import shutil

import pytest

from streamseg.demo import CLIP
from streamseg.training.data.augmentation import Augmenter
from streamseg.training.data.corpus import read_labelled_recordings
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.scenes import SceneGenerator
from streamseg.training.recipe import TrainingConfig
from tests.support.processes import run_streamseg


@pytest.fixture(scope="session")
def labelled_recording_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "demo.flac"
    shutil.copy(CLIP, path)
    result = run_streamseg("segment", path, "--out", path.with_suffix(".TextGrid"))
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture(scope="session")
def augmented_dataset(labelled_recording_path):
    recordings, _ = read_labelled_recordings(TrainingConfig([labelled_recording_path], [], []))
    return AugmentedDataset(SceneGenerator(recordings), Augmenter([], []), seed=3)
