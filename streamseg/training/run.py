"""A whole training run, from recordings to a model directory.

Until it ends, a run keeps its checkpoint and the teacher's targets in the output directory, so the
same command resumes it. PyTorch is optional, so the modules that need it are imported on use.
"""

import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamseg.engine.grid import SAMPLE_RATE
from streamseg.engine.posteriors import OUTPUT_COUNT
from streamseg.errors import OutputError, SettingsError
from streamseg.model.loading import Model, load_model
from streamseg.model.manifest import (
    HEAD_FILE,
    MANIFEST_FILE,
    NETWORK_FILE,
    BaselineManifest,
    Manifest,
    StreamingManifest,
    WhisperManifest,
)
from streamseg.settings import preset_settings
from streamseg.training.config import (
    FINE_TUNING_SCHEDULE,
    NEW_HEAD_SCHEDULE,
    NEW_NETWORK_SCHEDULE,
    TrainingConfig,
)
from streamseg.training.data import corpus
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.scenes import Recording, SceneGenerator
from streamseg.training.data.targets import Vocabulary
from streamseg.training.fitting.baseline import fit_baseline_model
from streamseg.training.fitting.stages import fit_stages_and_decoder
from streamseg.training.model_builder import ModelBuilder

if TYPE_CHECKING:
    from streamseg.training.networks.trainer import Trainer

#: By the model's preset, the default duration of the audio on which the ensemble is fitted.
ENSEMBLE_MINUTES = {"default": 180, "accurate": 30, "paper": 30}
#: The subdirectory of the output directory in which `Teacher` caches its targets.
TEACHER_CACHE_NAME = ".taught-targets"
PROGRESS_INTERVAL_SECONDS = 30


def train_model(config: TrainingConfig, output_directory: Path) -> Iterator[str]:
    """Train a model into `output_directory`, or resume the interrupted run that is there.

    Yields:
        One-line progress messages. The run advances only as they are consumed.

    Raises:
        SettingsError: if the options of `config` are invalid or conflict.
        OutputError: if `output_directory` holds a model, or a different run.
        AudioError, LabelError: if an input is unusable, or there is too little speech.
        ModelError: if the base model or an encoder cannot be loaded.
        ModuleNotFoundError: if the preset needs PyTorch, and it is not installed.
    """
    _validate_arguments(config, output_directory)
    base_model = _load_base_model(config)
    manifest = base_model.manifest
    builder = ModelBuilder(manifest)
    ensemble_minutes = config.ensemble_minutes or ENSEMBLE_MINUTES[manifest.preset]
    augmenter = corpus.load_augmenter(config)
    teacher_cache = output_directory / TEACHER_CACHE_NAME
    recordings, vocabulary = yield from _read_recordings(config, manifest, teacher_cache)
    corpus_minutes = sum(len(recording.samples) for recording in recordings) / SAMPLE_RATE / 60
    yield f"read {len(recordings)} recordings, {corpus_minutes:.1f} min"

    if isinstance(manifest, BaselineManifest):
        dataset = AugmentedDataset(SceneGenerator(recordings), augmenter, config.seed)
        fit_baseline_model(builder, dataset, minutes=ensemble_minutes)
        builder.write_directory(output_directory)
    else:
        checkpoint_path = _prepare_checkpoint_path(config, recordings, output_directory)
        training_set, held_out_set = (
            AugmentedDataset(SceneGenerator(subset), augmenter, config.seed)
            for subset in corpus.split_recordings(recordings)
        )
        if isinstance(manifest, WhisperManifest):
            builder.update_manifest(phones=vocabulary.phones, words=vocabulary.words)
            yield from _train_head(builder, config, manifest, training_set, checkpoint_path)
        else:
            builder.update_manifest(phones=vocabulary.phones, words=[])
            yield from _train_network(builder, config, base_model, training_set, checkpoint_path)
        yield "fitting the ensemble and the decoder"
        settings = config.build_settings(manifest.preset)
        fit_stages_and_decoder(builder, settings, held_out_set, minutes=ensemble_minutes)
        builder.write_directory(output_directory)
        checkpoint_path.unlink(missing_ok=True)
        shutil.rmtree(teacher_cache, ignore_errors=True)

    preset_option = "" if manifest.preset == "default" else f"--preset {manifest.preset} "
    yield f"done; use it with {preset_option}--model {output_directory}"


def _validate_arguments(config: TrainingConfig, output_directory: Path) -> None:
    preset = preset_settings(config.preset).preset
    if (output_directory / MANIFEST_FILE).exists():
        raise OutputError(
            f"{output_directory} already contains a model, which is not overwritten;"
            " choose another --out"
        )
    if config.base_model and preset not in ("default", "low-latency"):
        raise SettingsError(
            f"--from {config.base_model!r} fine-tunes a streaming network, but preset"
            f" {preset!r} has none; omit --from"
        )
    if config.anchor_weight and not config.base_model:
        raise SettingsError(f"--anchor {config.anchor_weight} needs a base model; give --from too")
    if config.encoder_name and preset != "accurate":
        raise SettingsError(
            f"--whisper {config.encoder_name!r} is the encoder of a new head, but preset"
            f" {preset!r} has no head; give --preset accurate"
        )
    if preset != "paper":
        # If PyTorch is absent, fail before spending time on reading the corpus.
        import torch  # noqa: F401


def _load_base_model(config: TrainingConfig) -> Model:
    """Return the model to fine-tune, or else the bundled one, which supplies the architecture."""
    overrides = {} if config.base_model in (None, "default") else {"model": config.base_model}
    return load_model(preset_settings(config.preset, overrides))


def _read_recordings(
    config: TrainingConfig, base_manifest: Manifest, teacher_cache: Path
) -> Generator[str, None, tuple[list[Recording], Vocabulary]]:
    """Yield progress messages, and return the recordings and the labels of their classes."""
    # Only a streaming network learns from the teacher. Other kinds require label files.
    is_streaming = isinstance(base_manifest, StreamingManifest)
    unlabelled_paths = corpus.find_unlabelled_paths(config) if is_streaming else []
    if unlabelled_paths:
        return (yield from _read_with_teacher(config, unlabelled_paths, teacher_cache))
    phones = base_manifest.phones if config.base_model else []
    return corpus.read_labelled_recordings(config, phones=phones)


def _read_with_teacher(
    config: TrainingConfig, unlabelled_paths: Sequence[Path], teacher_cache: Path
) -> Generator[str, None, tuple[list[Recording], Vocabulary]]:
    """Label `unlabelled_paths`, and read the other recordings with the teacher's classes."""
    from streamseg.training.data.teacher import Teacher

    yield f"{len(unlabelled_paths)} recordings have no labels, so `accurate` labels them"
    teacher = Teacher(config.build_settings("accurate"), teacher_cache)
    recordings, vocabulary = corpus.read_labelled_recordings(
        config,
        phones=teacher.vocabulary.phones,
        words=teacher.vocabulary.words,
        excluded_paths=set(unlabelled_paths),
    )
    last_report_time = time.monotonic()
    for labelled_count, path in enumerate(unlabelled_paths, start=1):
        recordings.append(teacher.label_recording(path))
        if time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            yield f"labelled {labelled_count} of {len(unlabelled_paths)}"
    return recordings, vocabulary


def _prepare_checkpoint_path(
    config: TrainingConfig, recordings: Sequence[Recording], output_directory: Path
) -> Path:
    """Create `output_directory`, and return the path of this run's checkpoint.

    Raises:
        OutputError: if the directory holds another run's checkpoint.
    """
    checkpoint_path = output_directory / f"checkpoint-{config.compute_fingerprint(recordings)}.pt"
    other_paths = set(output_directory.glob("checkpoint-*.pt")) - {checkpoint_path}
    if other_paths:
        raise OutputError(
            f"{output_directory} contains {min(other_paths).name!r}, from a run with other data or"
            f" options, expected {checkpoint_path.name!r}; choose another --out"
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    return checkpoint_path


def _train_network(
    builder: ModelBuilder,
    config: TrainingConfig,
    base_model: Model,
    dataset: AugmentedDataset,
    checkpoint_path: Path,
) -> Iterator[str]:
    """Train a streaming network and add it to `builder`, yielding progress messages."""
    import torch

    from streamseg.training.networks.streaming_batches import StreamingBatches
    from streamseg.training.networks.streaming_trainer import StreamingTrainer

    manifest = base_model.manifest
    assert isinstance(manifest, StreamingManifest)
    # One thread fixes the order of summation, which makes the weights reproducible.
    torch.set_num_threads(1)
    schedule = config.build_schedule(
        FINE_TUNING_SCHEDULE if config.base_model else NEW_NETWORK_SCHEDULE
    )
    # The base model may lack the syllable output.
    parameters = manifest.network.model_copy(update={"output_count": OUTPUT_COUNT})
    batches = StreamingBatches(dataset, schedule.cooldown_start)
    trainer = StreamingTrainer(parameters, manifest.features, batches, schedule)
    if config.base_model:
        with base_model.open_arrays(NETWORK_FILE) as arrays:
            trainer.network.load_arrays(arrays)
    if config.anchor_weight:
        trainer.set_anchor(config.anchor_weight)
    yield from _run_trainer(trainer, checkpoint_path)
    builder.update_manifest(network=parameters)
    builder.add_arrays(NETWORK_FILE, trainer.network.to_arrays())


def _train_head(
    builder: ModelBuilder,
    config: TrainingConfig,
    base_manifest: WhisperManifest,
    dataset: AugmentedDataset,
    checkpoint_path: Path,
) -> Iterator[str]:
    """Train a new Whisper head and add it to `builder`, yielding progress messages."""
    from streamseg.model.whisper_loading import load_encoder
    from streamseg.training.networks.head_trainer import HeadBatches, HeadTrainer

    base_head = base_manifest.head
    encoder_name = config.encoder_name or base_head.encoder_name
    encoder_layers = base_head.encoder_layers if encoder_name == base_head.encoder_name else None
    encoder = load_encoder(encoder_name, encoder_layers, config.encoder_directory)
    parameters = base_head.model_copy(
        update={
            "encoder_name": encoder_name,
            "encoder_fingerprint": encoder.fingerprint,
            "encoder_layers": encoder.output_layers,
        }
    )
    batches = HeadBatches(dataset, encoder, parameters)
    trainer = HeadTrainer(batches, config.build_schedule(NEW_HEAD_SCHEDULE))
    yield from _run_trainer(trainer, checkpoint_path)
    builder.update_manifest(head=parameters)
    tensors = trainer.head.get_stored_tensors()
    arrays = {name: tensor.half().cpu().numpy() for name, tensor in tensors.items()}
    builder.add_arrays(HEAD_FILE, arrays)


def _run_trainer(trainer: Trainer, checkpoint_path: Path) -> Iterator[str]:
    """Yield a progress message for the first and the last batch, and periodically between them."""
    batch_count = trainer.schedule.batch_count
    recent_losses = []
    last_report_time = time.monotonic()
    for index, loss in enumerate(trainer.train_remaining_batches(checkpoint_path)):
        recent_losses.append(loss)
        elapsed_seconds = time.monotonic() - last_report_time
        completed_count = trainer.completed_batch_count
        remaining_count = batch_count - completed_count
        if index == 0 or remaining_count == 0 or elapsed_seconds > PROGRESS_INTERVAL_SECONDS:
            # The command line calls a batch an episode.
            message = f"episode {completed_count} of {batch_count}"
            message += f", loss {np.mean(recent_losses):.3f}"
            # The first batch includes the start-up time, so it gives no estimate.
            if index > 0:
                seconds_per_batch = elapsed_seconds / len(recent_losses)
                message += f", {seconds_per_batch * remaining_count / 60:.0f} min left"
            yield message
            recent_losses.clear()
            last_report_time = time.monotonic()
