"""Fits a model for the `paper` preset: an ensemble on single frames, and PCA on log-mel."""

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.grid import FRAMES_PER_SECOND
from streamseg.engine.models.baseline import FrameFeatureExtractor
from streamseg.engine.posteriors import WORD_BOUNDARY_OUTPUT
from streamseg.model.manifest import ANY_LOOKAHEAD
from streamseg.settings import preset_settings
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.fitting.ensemble import (
    EnsembleHyperparameters,
    LabelledFeatures,
    train_ensemble,
)
from streamseg.training.fitting.projection import extract_speech_windows, fit_projection
from streamseg.training.model_builder import ModelBuilder

PROJECTION_DIMENSION_COUNT = 24
#: K in Naganoor et al.: a frame this near a word boundary is a positive example.
BOUNDARY_RADIUS_FRAMES = 2
AUGMENTATION_PROBABILITY = 0.2
ENSEMBLE_HYPERPARAMETERS = EnsembleHyperparameters(
    svm_row_count=1200, hidden_size=100, tree_count=40, max_leaf_count=256
)


def fit_baseline_model(builder: ModelBuilder, dataset: AugmentedDataset, *, minutes: float) -> None:
    """Add to `builder` an ensemble and a projection, fitted to `minutes` of `dataset`.

    Raises:
        LabelError: if there is too little speech.
    """
    phone_settings = preset_settings("paper").phone
    windows: list[Float32Array] = []
    labelled_frames = []
    examples = dataset.generate_examples(minutes, augmentation_probability=AUGMENTATION_PROBABILITY)
    for example in examples:
        features = FrameFeatureExtractor(builder.manifest.features).feed(example.audio)
        windows += extract_speech_windows(features.log_mel, example, phone_settings)
        times = example.find_boundary_times(WORD_BOUNDARY_OUTPUT)
        is_boundary = label_boundary_frames(len(features.prosody), times, BOUNDARY_RADIUS_FRAMES)
        labelled_frames.append(LabelledFeatures(features.prosody, is_boundary))
    data = balance_classes(LabelledFeatures.concatenate_rows(labelled_frames), dataset.seed)
    ensemble = train_ensemble(data, ENSEMBLE_HYPERPARAMETERS, seed=dataset.seed)
    builder.add_ensemble(ANY_LOOKAHEAD, ensemble.to_weights())
    fit_projection(builder, windows, PROJECTION_DIMENSION_COUNT, phone_settings)


def label_boundary_frames(
    frame_count: int, times: Float64Array, radius_frames: int
) -> NDArray[np.bool_]:
    """Return whether each frame is within `radius_frames` of one of `times`, given in seconds."""
    is_boundary = np.zeros(frame_count, bool)
    for frame in np.rint(times * FRAMES_PER_SECOND).astype(int):
        is_boundary[max(0, frame - radius_frames) : frame + radius_frames + 1] = True
    return is_boundary


def balance_classes(data: LabelledFeatures, seed: int) -> LabelledFeatures:
    """Return the rows of the minority class, and as many random rows of the majority class."""
    rows_by_class = [np.flatnonzero(~data.is_boundary), np.flatnonzero(data.is_boundary)]
    minority_rows, majority_rows = sorted(rows_by_class, key=len)
    rng = np.random.default_rng(seed)
    sampled_rows = rng.choice(majority_rows, len(minority_rows), replace=False)
    rows = np.concatenate([minority_rows, sampled_rows])
    return LabelledFeatures(data.features[rows], data.is_boundary[rows])
