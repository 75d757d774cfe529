"""Reads the files that a `TrainingConfig` names: speech with its labels, noises and rooms."""

from collections.abc import Container, Sequence
from pathlib import Path

from streamseg.annotations.intervals import Annotation
from streamseg.annotations.readers import find_label_files
from streamseg.arrays import Float32Array
from streamseg.engine.grid import FRAME_SAMPLES, SAMPLE_RATE
from streamseg.errors import AudioError, LabelError
from streamseg.evaluation.corpus import (
    load_reference_labels,
    read_at_engine_rate,
    validate_label_duration,
)
from streamseg.events import Tier
from streamseg.pcm import convert_to_int16
from streamseg.training.config import TrainingConfig
from streamseg.training.data.arpabet import apply_semivowel_rule, remove_aligner_delay
from streamseg.training.data.augmentation import Augmenter
from streamseg.training.data.scenes import Recording
from streamseg.training.data.targets import Vocabulary, compute_targets

#: One recording in twenty is withheld from the network, to fit the ensemble and the decoder.
HELD_OUT_SLICE = slice(10, None, 20)


def find_unlabelled_paths(config: TrainingConfig) -> list[Path]:
    """Return the recordings that have no label file."""
    return [path for path in config.recording_paths if not find_label_files(path)]


def read_labelled_recordings(
    config: TrainingConfig,
    *,
    phones: Sequence[str] = (),
    words: Sequence[str] = (),
    excluded_paths: Container[Path] = (),
) -> tuple[list[Recording], Vocabulary]:
    """Read the recordings of `config`, and compute their targets from their label files.

    Args:
        config: the paths, and the options for interpreting the labels.
        phones: the labels of the phone classes. If empty, the most frequent ones are selected.
        words: the labels of the word classes. If empty, the most frequent ones are selected.
        excluded_paths: recordings that are not read.

    Returns:
        The recordings in the order of `config`, and the labels of their targets' classes.

    Raises:
        LabelError: if a recording lacks a required tier, or its labels are invalid or too long.
        AudioError: if a recording cannot be decoded.
    """
    # All labels are read before any audio, because that is faster and more likely to fail.
    labels_by_path = {
        path: _read_labels(path, config)
        for path in config.recording_paths
        if path not in excluded_paths
    }
    frequent = Vocabulary.from_annotations(labels_by_path.values())
    vocabulary = Vocabulary(list(phones) or frequent.phones, list(words) or frequent.words)
    recordings = []
    for path, labels in labels_by_path.items():
        samples = convert_to_int16(read_at_engine_rate(path))
        validate_label_duration(path, labels, len(samples) / SAMPLE_RATE)
        targets = compute_targets(labels, len(samples) // FRAME_SAMPLES, vocabulary)
        recordings.append(Recording(samples, targets))
    return recordings, vocabulary


def load_augmenter(config: TrainingConfig) -> Augmenter:
    """Read the noises and rooms of `config`. Raises AudioError if one is unreadable or silent."""
    return Augmenter(
        noises=[_read_nonsilent_audio(path) for path in config.noise_paths],
        room_responses=[_read_nonsilent_audio(path) for path in config.room_response_paths],
    )


def split_recordings(recordings: list[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Return the network's training set and the held-out set.

    If there are too few `recordings` to hold any out, each set contains all of them.
    """
    training_set = recordings.copy()
    del training_set[HELD_OUT_SLICE]
    return training_set, recordings[HELD_OUT_SLICE] or recordings


def _read_labels(path: Path, config: TrainingConfig) -> Annotation:
    all_labels = load_reference_labels(path, config.tier_names)
    required_tiers: list[Tier] = ["word"] if config.preset == "paper" else ["word", "phone"]
    for tier in required_tiers:
        if not all_labels.get(tier):
            raise LabelError(f"{path} has no {tier} labels; add them, or set --{tier}-tier")
    labels: Annotation = {"word": all_labels["word"], "phone": all_labels.get("phone", [])}
    return remove_aligner_delay(apply_semivowel_rule(labels)) if config.semivowel_rule else labels


def _read_nonsilent_audio(path: Path) -> Float32Array:
    samples = read_at_engine_rate(path)
    if not samples.any():
        raise AudioError(f"{path} is silent, so it cannot be a noise or a room response; remove it")
    return samples
