"""Fits the PCA projection that precedes Ward's clustering, and the initial cut."""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA

from streamseg.arrays import Float32Array
from streamseg.engine.grid import convert_to_frames
from streamseg.engine.stages.ward import compute_cut
from streamseg.errors import LabelError
from streamseg.model.manifest import PROJECTION_FILE, PROJECTION_KEY
from streamseg.settings import PhoneSettings
from streamseg.training.data.dataset import Example
from streamseg.training.model_builder import ModelBuilder


def extract_speech_windows(
    points: Float32Array, example: Example, settings: PhoneSettings
) -> list[Float32Array]:
    """Return the points inside words, in whole windows of `settings.window` seconds.

    Args:
        points: (points, inputs), with the same number for each frame of `example`.
        example: the scene, whose targets mark the frames inside words.
        settings: those of the phone tier.
    """
    points_per_frame = len(points) // len(example.frame_probabilities)
    speech_points = points[example.is_in_word.repeat(points_per_frame)]
    window_length = convert_to_frames(settings.window) * points_per_frame
    starts = range(0, len(speech_points) - window_length + 1, window_length)
    return [speech_points[start : start + window_length] for start in starts]


def fit_projection(
    builder: ModelBuilder,
    windows: Sequence[Float32Array],
    dimension_count: int,
    settings: PhoneSettings,
) -> None:
    """Add to `builder` the principal components of `windows`, and their median cut.

    Raises:
        LabelError: if there are no `windows`.
    """
    if not windows:
        raise LabelError(
            f"too little speech to train on: no example has phone.window={settings.window} s"
            " of words; give more speech"
        )
    pca = PCA(dimension_count, svd_solver="covariance_eigh")
    projection = pca.fit(np.concatenate(windows, dtype=float)).components_.astype(np.float32)
    builder.add_arrays(PROJECTION_FILE, {PROJECTION_KEY: projection})
    parameters = builder.manifest.ward
    cuts = [compute_cut(window @ projection.T, parameters, settings) for window in windows]
    initial_cut = round(float(np.median(cuts)), 3)
    builder.update_manifest(ward=parameters.model_copy(update={"initial_cut": initial_cut}))
