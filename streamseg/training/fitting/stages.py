"""Fits what follows a trained network: the word ensembles, Ward's projection, and the decoder."""

from collections.abc import Iterable

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.parameters import PeakParameters, WardParameters
from streamseg.engine.posteriors import WORD_BOUNDARY_OUTPUT, Posteriors
from streamseg.engine.scores import WORD_TIER, create_scores, find_candidates, get_lookahead_frames
from streamseg.engine.stages.peak_picking import PeakPicker
from streamseg.engine.stages.ward import WardSupportStage
from streamseg.engine.stages.word_ensemble import WordFeatureExtractor
from streamseg.model.assembly import build_front_end
from streamseg.model.loading import Model
from streamseg.model.manifest import StreamingManifest, format_lookahead_key
from streamseg.settings import PhoneSettings, Settings, preset_settings
from streamseg.training.data.dataset import AugmentedDataset, Example
from streamseg.training.fitting.decoder import fit_decoder_parameters
from streamseg.training.fitting.ensemble import (
    EnsembleHyperparameters,
    LabelledFeatures,
    train_ensemble,
)
from streamseg.training.fitting.projection import extract_speech_windows, fit_projection
from streamseg.training.model_builder import ModelBuilder

PROJECTION_DIMENSION_COUNT = 16
#: Once the projection has this many windows of speech, further examples add none.
SUFFICIENT_WINDOW_COUNT = 600
ENSEMBLE_HYPERPARAMETERS = EnsembleHyperparameters(
    svm_row_count=2000,
    hidden_size=32,
    tree_count=40,
    max_leaf_count=128,
    gamma_scale=0.3,
    l2_penalty=3.0,
)
ENSEMBLE_AUGMENTATION_PROBABILITY = 0.5
DECODER_AUGMENTATION_PROBABILITY = 0.3
#: The decoder has few parameters, so it needs only this fraction of the ensemble's audio.
DECODER_AUDIO_FRACTION = 1 / 4


def fit_stages_and_decoder(
    builder: ModelBuilder, settings: Settings, dataset: AugmentedDataset, *, minutes: float
) -> None:
    """Complete the model in `builder`, which already holds a streaming network or a head.

    Args:
        builder: receives the ensembles, the projection and the decoder's parameters.
        settings: those of the preset that the model is for.
        dataset: speech that is held out from the network's training. Otherwise the ensemble
            overestimates the network's reliability.
        minutes: the duration of the audio on which to fit the ensembles.

    Raises:
        LabelError: if there is too little speech.
    """
    examples = dataset.generate_examples(
        minutes, augmentation_probability=ENSEMBLE_AUGMENTATION_PROBABILITY
    )
    windows, data_by_lookahead = _collect_stage_inputs(builder.build_model(), settings, examples)
    for lookahead, data in data_by_lookahead.items():
        ensemble = train_ensemble(data, ENSEMBLE_HYPERPARAMETERS, seed=dataset.seed)
        builder.add_ensemble(format_lookahead_key(lookahead), ensemble.to_weights())
    fit_projection(builder, windows, PROJECTION_DIMENSION_COUNT, settings.phone)
    examples = dataset.generate_examples(
        minutes * DECODER_AUDIO_FRACTION, augmentation_probability=DECODER_AUGMENTATION_PROBABILITY
    )
    decoder_parameters = fit_decoder_parameters(builder.build_model(), settings, examples)
    builder.update_manifest(decoder=decoder_parameters)


def _collect_stage_inputs(
    model: Model, settings: Settings, examples: Iterable[Example]
) -> tuple[list[Float32Array], dict[float, LabelledFeatures]]:
    """Run the front end of `model` on `examples`.

    Returns:
        Windows of speech, each (frames, inputs), as Ward's stage has them before its projection;
        and the word candidates for each `word.lookahead` that the model serves.
    """
    manifest = model.manifest
    served_settings = [settings]
    if isinstance(manifest, StreamingManifest):
        served_settings.append(preset_settings("low-latency"))
    windows: list[Float32Array] = []
    parts_by_lookahead: dict[float, list[LabelledFeatures]] = {}
    for example in examples:
        front_end = build_front_end(model, settings)
        posteriors = front_end.compute_posteriors(example.audio, is_final=True)
        if len(windows) < SUFFICIENT_WINDOW_COUNT:
            points = _compute_unprojected_points(posteriors, manifest.ward, settings.phone)
            windows += extract_speech_windows(points, example, settings.phone)
        for preset in served_settings:
            part = _label_word_candidates(posteriors, example, manifest.peaks, preset)
            parts_by_lookahead.setdefault(preset.word.lookahead, []).append(part)
    data_by_lookahead = {
        lookahead: LabelledFeatures.concatenate_rows(parts)
        for lookahead, parts in parts_by_lookahead.items()
    }
    return windows, data_by_lookahead


def _compute_unprojected_points(
    posteriors: Posteriors, parameters: WardParameters, settings: PhoneSettings
) -> Float32Array:
    input_count = posteriors.log_mel.shape[1] + posteriors.phone_logits.shape[2]
    stage = WardSupportStage(parameters, np.eye(input_count, dtype=np.float32), settings)
    # The last column is the speech probability.
    return stage.compute_points(posteriors)[:, :-1]


def _label_word_candidates(
    posteriors: Posteriors, example: Example, parameters: PeakParameters, settings: Settings
) -> LabelledFeatures:
    scores = create_scores(len(posteriors.frame_probabilities))
    PeakPicker(parameters, get_lookahead_frames(settings)).update_scores(posteriors, scores)
    features = WordFeatureExtractor(parameters.shift_frames).extract_features(posteriors, scores)
    is_boundary = example.match_candidates(find_candidates(scores, WORD_TIER), WORD_BOUNDARY_OUTPUT)
    return LabelledFeatures(features, is_boundary)
