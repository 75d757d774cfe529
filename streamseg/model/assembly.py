"""Builds one stream's engine from a loaded model and settings. Streams share the weights."""

from collections.abc import Collection
from functools import lru_cache
from importlib.util import find_spec

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.decoder.decoder import Decoder
from streamseg.engine.features import mel, prosody
from streamseg.engine.models.baseline import BaselineFrontEnd
from streamseg.engine.models.ensemble import EnsembleClassifier, EnsembleWeights
from streamseg.engine.models.streaming import StreamingFrontEnd, StreamingNetwork
from streamseg.engine.pipeline import AcousticModel, FrontEnd, Stage
from streamseg.engine.posteriors import WARD_PHONE_LAGS
from streamseg.engine.scores import PHONE_TIER, SYLLABLE_TIER, get_lookahead_frames
from streamseg.engine.stages import word_ensemble
from streamseg.engine.stages.noise_gate import MIN_LEVEL_DB, NoiseGate
from streamseg.engine.stages.peak_picking import PeakPicker
from streamseg.engine.stages.phone_labels import PhoneClassifier
from streamseg.engine.stages.ward import WardProposalStage, WardSupportStage
from streamseg.errors import ModelError, SettingsError, suggest_valid_name
from streamseg.events import DEFAULT_TIERS, Tier
from streamseg.model.loading import Model
from streamseg.model.manifest import (
    ANY_LOOKAHEAD,
    NETWORK_FILE,
    PROJECTION_FILE,
    PROJECTION_KEY,
    BaselineManifest,
    Manifest,
    StreamingManifest,
    WhisperManifest,
    format_lookahead_key,
)
from streamseg.settings import Settings

_WHISPER_LIBRARIES = ("torch", "safetensors", "huggingface_hub")


def build_acoustic_model(
    model: Model, settings: Settings, tiers: Collection[Tier]
) -> AcousticModel:
    """Return a new stream's front end, with only the stages that `tiers` need.

    Raises:
        SettingsError: if the model has no syllables but `tiers` name them, or has no ensemble for
            `word.lookahead`.
        ModelError: if its arrays do not match its manifest, or a library that it needs is absent.
    """
    manifest = model.manifest
    lookahead_frames = get_lookahead_frames(settings)
    if "syllable" not in tiers:
        lookahead_frames = lookahead_frames[:SYLLABLE_TIER]
    elif not manifest.has_syllables:
        raise SettingsError(
            f"tiers include 'syllable', but the model of kind {manifest.kind!r} in"
            f" {model.directory} has no syllable output; omit that tier, or use preset 'default'"
        )
    front_end = build_front_end(model, settings, tiers)
    stages: list[Stage] = [PeakPicker(manifest.peaks, lookahead_frames)]
    # Words and syllables take their times from phones, so every unit tier needs Ward's method.
    if set(tiers) - {"speech"}:
        stages += _build_unit_stages(model, settings, tiers)
    if settings.speech.squelch > MIN_LEVEL_DB:
        stages.append(NoiseGate(settings.speech.squelch))
    return AcousticModel(front_end, stages)


def build_front_end(
    model: Model, settings: Settings, tiers: Collection[Tier] = DEFAULT_TIERS
) -> FrontEnd:
    """Return a new stream's front end for the model's kind. Raises as `build_acoustic_model`."""
    manifest = model.manifest
    match manifest:
        case StreamingManifest():
            return StreamingFrontEnd(_load_streaming_network(model), manifest.features)
        case WhisperManifest():
            return _build_whisper_front_end(model, settings)
        case BaselineManifest():
            ensemble = _load_ensemble(model, settings.word.lookahead, prosody.FEATURE_COUNT)
            return BaselineFrontEnd(
                manifest.baseline,
                manifest.features,
                ensemble if "word" in tiers else None,
                settings.word.voting,
            )
    raise AssertionError(f"no front end for kind {manifest.kind!r}")


def build_decoder(
    manifest: Manifest,
    settings: Settings,
    sample_rate: int,
    tiers: Collection[Tier],
    start_sample: int = 0,
) -> Decoder:
    """Return a new stream's decoder. For the other arguments, see `Decoder`."""
    aliases = manifest.phone_labels.aliases
    return Decoder(
        manifest.decoder,
        manifest.thresholds,
        settings,
        sample_rate,
        phone_labels=[aliases.get(label, label) for label in manifest.phones],
        tiers=tiers,
        start_sample=start_sample,
    )


def _build_whisper_front_end(model: Model, settings: Settings) -> FrontEnd:
    for library in _WHISPER_LIBRARIES:
        if not find_spec(library):
            raise ModelError(f"preset 'accurate' needs {library}; install streamseg[accurate]")
    # PyTorch is optional, and slow to import.
    from streamseg.engine.models.whisper import WhisperFrontEnd
    from streamseg.model.whisper_loading import load_whisper_network

    network = load_whisper_network(model, settings.accurate.encoder)
    return WhisperFrontEnd(network, model.manifest.features, settings.accurate)


def _build_unit_stages(model: Model, settings: Settings, tiers: Collection[Tier]) -> list[Stage]:
    manifest = model.manifest
    match manifest:
        case StreamingManifest():
            class_count = manifest.network.phone_class_count
            phone_lags = manifest.network.phone_lags
        case WhisperManifest():
            class_count = manifest.head.phone_class_count
            phone_lags = WARD_PHONE_LAGS
        case _:
            projection = _load_projection(model, mel.BAND_COUNT)
            return [WardProposalStage(manifest.ward, projection, settings.phone)]
    stages: list[Stage] = []
    if "word" in tiers:
        ensemble = _load_ensemble(model, settings.word.lookahead, word_ensemble.FEATURE_COUNT)
        stages.append(word_ensemble.WordEnsembleStage(ensemble, manifest.peaks.shift_frames))
    projection = _load_projection(model, mel.BAND_COUNT + class_count)
    stages.append(WardSupportStage(manifest.ward, projection, settings.phone))
    if "phone" in tiers:
        labelled_class_count = min(class_count, len(manifest.phones) + 1)
        lookahead_frames = get_lookahead_frames(settings)[PHONE_TIER]
        stages.append(
            PhoneClassifier(
                manifest.phone_labels, phone_lags, labelled_class_count, lookahead_frames
            )
        )
    return stages


@lru_cache(maxsize=8)
def _load_streaming_network(model: Model) -> StreamingNetwork:
    assert isinstance(model.manifest, StreamingManifest)
    with model.open_arrays(NETWORK_FILE) as arrays:
        return StreamingNetwork(model.manifest.network, arrays)


@lru_cache(maxsize=16)
def _load_ensemble(model: Model, lookahead: float, feature_count: int) -> EnsembleClassifier:
    ensembles = model.manifest.ensembles
    file_name = ensembles.get(format_lookahead_key(lookahead)) or ensembles.get(ANY_LOOKAHEAD)
    if not file_name:
        raise SettingsError(
            f"the model has no ensemble for word.lookahead={lookahead};"
            f" {suggest_valid_name(lookahead, ensembles or ['none'])}"
        )
    with model.open_arrays(file_name) as arrays:
        ensemble = EnsembleClassifier(EnsembleWeights.from_arrays(arrays))
        if ensemble.feature_count != feature_count:
            raise ValueError(
                f"the ensemble takes {ensemble.feature_count} features, expected {feature_count}"
            )
        return ensemble


@lru_cache(maxsize=8)
def _load_projection(model: Model, input_count: int) -> Float32Array:
    with model.open_arrays(PROJECTION_FILE) as arrays:
        projection = np.array(arrays[PROJECTION_KEY], np.float32, order="C")
        if projection.shape[1:] != (input_count,) or not len(projection):
            raise ValueError(
                f"{PROJECTION_KEY} has shape {projection.shape},"
                f" expected (dimensions, {input_count})"
            )
        return projection
