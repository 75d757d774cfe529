"""The training targets of each 10 ms frame, and their computation from labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamseg.annotations.intervals import Annotation, Interval, list_edges
from streamseg.arrays import Float64Array, Int64Array
from streamseg.engine.grid import FRAMES_PER_SECOND
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    NEAR_WORD_BOUNDARY_OUTPUT,
    OUTPUT_COUNT,
    PHONE_BOUNDARY_OUTPUT,
    SYLLABLE_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
    WORD_POSITION_COUNT,
)
from streamseg.events import Tier
from streamseg.training.data.arpabet import find_syllable_boundaries

#: The target of a boundary is a Gaussian of height 1 with this standard deviation.
PHONE_STD_FRAMES = 0.9
WORD_STD_FRAMES = 1.2
SYLLABLE_STD_FRAMES = 1.5
NEAR_WORD_RADIUS_FRAMES = 3.5

#: Both counts include SILENCE_CLASS.
PHONE_CLASS_COUNT = 48
WORD_CLASS_COUNT = 1000
SILENCE_CLASS = 0
#: The default `ignore_index` of PyTorch's cross-entropy, so such a frame adds no loss.
UNKNOWN_CLASS = -100
#: A phone probability is stored in one byte, multiplied by this.
PROBABILITY_SCALE = 255

#: One frame's targets; see `TargetFields`. A checkpoint's name is a hash of these bytes, and
#: `Teacher` caches them, so a change in the order or the types of the fields invalidates both.
TARGET_DTYPE = np.dtype(
    [
        ("frame_probabilities", np.float16, OUTPUT_COUNT),
        ("phone_probabilities", np.uint8, PHONE_CLASS_COUNT),
        ("phone_position", np.int16),
        ("word_class", np.int16),
    ]
)
#: An array of TARGET_DTYPE, shaped (frames,) unless stated otherwise.
type Targets = NDArray[np.void]


class TargetFields[Array](NamedTuple):
    """Targets as separate arrays or tensors, of the types that the losses take.

    Attributes:
        frame_probabilities: (..., outputs), for the instant at which the frame starts. The other
            fields describe the frame's centre.
        phone_probabilities: (..., phone classes), multiplied by PROBABILITY_SCALE.
        phone_positions: (...), one class for the phone together with its position in the word.
        word_classes: (...).
    """

    frame_probabilities: Array
    phone_probabilities: Array
    phone_positions: Array
    word_classes: Array


@dataclass(frozen=True)
class Vocabulary:
    """The labels of the phone classes and of the word classes, from class 1 on."""

    phones: list[str]
    words: list[str]

    @classmethod
    def from_annotations(cls, annotations: Collection[Annotation]) -> Self:
        """Select the most frequent labels, as many as there are classes."""
        return cls(
            phones=_select_frequent_labels(annotations, "phone", PHONE_CLASS_COUNT - 1),
            words=_select_frequent_labels(annotations, "word", WORD_CLASS_COUNT - 1),
        )


def create_silence_targets(frame_count: int) -> Targets:
    """Return the targets of `frame_count` frames that hold no speech."""
    targets = np.zeros(frame_count, TARGET_DTYPE)
    targets["phone_probabilities"][:, SILENCE_CLASS] = PROBABILITY_SCALE
    return targets


def compute_targets(labels: Annotation, frame_count: int, vocabulary: Vocabulary) -> Targets:
    """Return the targets of a recording's frames, from the word and phone tiers of `labels`."""
    words = labels["word"]
    phones = labels["phone"]
    start_times = np.arange(frame_count) / FRAMES_PER_SECOND
    centre_times = start_times + 0.5 / FRAMES_PER_SECOND
    phone_classes = _encode_labels(phones, vocabulary.phones)
    phone_positions = _encode_phone_positions(phone_classes, phones, words)
    word_classes = _encode_labels(words, vocabulary.words)
    frame_phone_classes = _sample_classes(phone_classes, phones, centre_times)
    one_hot_phones = frame_phone_classes[:, None] == np.arange(PHONE_CLASS_COUNT)

    targets = np.zeros(frame_count, TARGET_DTYPE)
    targets["frame_probabilities"] = _compute_frame_probabilities(labels, start_times)
    targets["phone_probabilities"] = PROBABILITY_SCALE * one_hot_phones
    targets["phone_position"] = _sample_classes(phone_positions, phones, centre_times)
    targets["word_class"] = _sample_classes(word_classes, words, centre_times)
    return targets


def split_target_fields(targets: Targets) -> TargetFields[np.ndarray]:
    """Return a contiguous copy of each field of `targets`, which may have any shape."""
    return TargetFields(
        frame_probabilities=targets["frame_probabilities"].astype(np.float32),
        phone_probabilities=targets["phone_probabilities"].copy(),
        phone_positions=targets["phone_position"].astype(np.int64),
        word_classes=targets["word_class"].astype(np.int64),
    )


def _select_frequent_labels(
    annotations: Collection[Annotation], tier: Tier, label_count: int
) -> list[str]:
    counts = Counter(interval.label for labels in annotations for interval in labels[tier])
    return [label for label, _ in counts.most_common(label_count)]


def _compute_frame_probabilities(labels: Annotation, times: Float64Array) -> Float64Array:
    word_edges = list_edges(labels["word"])
    phone_distances = _compute_edge_distances(times, list_edges(labels["phone"]))
    word_distances = _compute_edge_distances(times, word_edges)
    syllable_edges = word_edges + find_syllable_boundaries(labels)
    syllable_distances = _compute_edge_distances(times, syllable_edges)

    outputs = np.zeros((OUTPUT_COUNT, len(times)))
    outputs[PHONE_BOUNDARY_OUTPUT] = _evaluate_gaussian(phone_distances, PHONE_STD_FRAMES)
    outputs[WORD_BOUNDARY_OUTPUT] = _evaluate_gaussian(word_distances, WORD_STD_FRAMES)
    outputs[SYLLABLE_BOUNDARY_OUTPUT] = _evaluate_gaussian(syllable_distances, SYLLABLE_STD_FRAMES)
    outputs[NEAR_WORD_BOUNDARY_OUTPUT] = (NEAR_WORD_RADIUS_FRAMES + 0.5 - word_distances).clip(0, 1)
    outputs[IN_WORD_OUTPUT] = _find_interval_indices(times, labels["word"]) >= 0
    return outputs.T


def _encode_labels(intervals: Sequence[Interval], class_labels: Sequence[str]) -> Int64Array:
    """Return each interval's class, or UNKNOWN_CLASS."""
    class_by_label = {label: index for index, label in enumerate(class_labels, start=1)}
    classes = [class_by_label.get(interval.label, UNKNOWN_CLASS) for interval in intervals]
    return np.array(classes, np.int64)


def _encode_phone_positions(
    phone_classes: Int64Array, phones: Sequence[Interval], words: Sequence[Interval]
) -> Int64Array:
    """Combine each phone's class with whether the phone starts and whether it ends a word."""
    phone_edges = np.reshape(list_edges(phones), (-1, 2))
    starts_word, ends_word = (_compute_edge_distances(phone_edges, list_edges(words)) < 0.5).T
    position_in_word = starts_word + 2 * ends_word
    combined_classes = phone_classes * WORD_POSITION_COUNT + position_in_word
    return np.where(phone_classes == UNKNOWN_CLASS, UNKNOWN_CLASS, combined_classes)


def _sample_classes(
    classes: Int64Array, intervals: Sequence[Interval], times: Float64Array
) -> Int64Array:
    """Return the class of the interval that contains each time, or SILENCE_CLASS."""
    # A time in a pause has index -1, which selects the appended class.
    return np.append(classes, SILENCE_CLASS)[_find_interval_indices(times, intervals)]


def _evaluate_gaussian(distances: Float64Array, std: float) -> Float64Array:
    return np.exp(-0.5 * (distances / std) ** 2)


def _compute_edge_distances(times: Float64Array, edges: Sequence[float]) -> Float64Array:
    """Return the distance in frames from each time to the nearest edge. Both are in seconds."""
    # The two sentinels give every time an edge on each side.
    sorted_edges = np.unique([-1e6, 1e6, *edges])
    next_indices = sorted_edges.searchsorted(times)
    seconds = np.minimum(sorted_edges[next_indices] - times, times - sorted_edges[next_indices - 1])
    return np.asarray(seconds * FRAMES_PER_SECOND)


def _find_interval_indices(times: Float64Array, intervals: Sequence[Interval]) -> Int64Array:
    """Return the index of the interval that contains each time, or -1."""
    indices = np.searchsorted([interval.start for interval in intervals], times, side="right") - 1
    ends = np.append([interval.end for interval in intervals], -np.inf)
    return np.where(times < ends[indices], indices, -1)
