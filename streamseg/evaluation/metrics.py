"""Metrics for boundary detection and speech activity detection.

Conventions:

- The reference boundaries are the edges of the labelled intervals. A shared edge counts once, and
  the start and the end of the file are excluded. Every detected boundary counts.
- A hit pairs one detected boundary with one reference boundary within the tolerance, with no time
  offset applied. Counts are pooled over files before any ratio is computed.
- Speech is scored on 10 ms frames against the union of the reference turns, excluding a collar on
  both sides of every turn's edges.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamseg.annotations.intervals import Interval, list_edges
from streamseg.arrays import Float64Array
from streamseg.events import Tier

SPEECH_FRAME_SECONDS = 0.01
SPEECH_COLLAR_SECONDS = 0.25
#: Label files round their times, so edges closer than this count as one.
LABEL_RESOLUTION_SECONDS = 1e-4
#: Keeps a distance of exactly the tolerance a hit despite floating-point rounding.
TOLERANCE_EPSILON_SECONDS = 1e-9


@dataclass(frozen=True)
class Counts:
    """The numbers of hits, detected items and reference items. An undefined ratio is 0.

    The field names are keys in the output of `streamseg evaluate --json`.
    """

    hits: int = 0
    found: int = 0
    reference: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.hits + other.hits, self.found + other.found, self.reference + other.reference
        )

    @property
    def precision(self) -> float:
        """The fraction of detected items that are hits."""
        return self.hits / max(self.found, 1)

    @property
    def recall(self) -> float:
        """The fraction of reference items that are hit, also called the hit rate."""
        return self.hits / max(self.reference, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.hits / max(self.found + self.reference, 1)

    @property
    def over_segmentation(self) -> float:
        """The relative excess of detected over reference items; negative if there are fewer."""
        return self.found / self.reference - 1 if self.reference else 0.0

    @property
    def r_value(self) -> float:
        """The R-value of Räsänen et al. (2009), which is 1 for a perfect segmentation.

        Equation 8 of Gracia et al. reproduces it with a sign error.
        """
        miss_rate = 1 - self.recall
        distance_to_target = math.hypot(miss_rate, self.over_segmentation)
        distance_to_zero_insertions = abs(miss_rate + self.over_segmentation) / math.sqrt(2)
        return 1 - (distance_to_target + distance_to_zero_insertions) / 2


def pool_counts(counts: Iterable[Counts]) -> Counts:
    """Return the sum of `counts`."""
    return sum(counts, Counts())


def compute_tier_objective(tier: Tier, counts: Counts) -> float:
    """Return the metric by which `tier` is tuned and compared: R-value for phones, else F1."""
    return counts.r_value if tier == "phone" else counts.f1


def compute_over_segmentation_variance(per_file: Iterable[Counts]) -> float:
    """Return the variance of over-segmentation over the files that have reference items, or 0."""
    values = [counts.over_segmentation for counts in per_file if counts.reference]
    return float(np.var(values)) if values else 0.0


def get_reference_times(intervals: Iterable[Interval], duration: float) -> Float64Array:
    """Return the sorted reference boundaries, in seconds, of a recording of `duration` seconds."""
    edges = np.sort(list_edges(intervals))
    edges = edges[np.diff(edges, prepend=-1.0) > LABEL_RESOLUTION_SECONDS]
    is_after_start = edges > LABEL_RESOLUTION_SECONDS
    is_before_end = edges < duration - LABEL_RESOLUTION_SECONDS
    return edges[is_after_start & is_before_end]


def match_boundaries(
    detected: Float64Array, reference: Float64Array, tolerance: float
) -> NDArray[np.bool_]:
    """Match boundaries one to one. In one dimension, this greedy matching is a maximum matching.

    Args:
        detected: sorted times in seconds, shape (n,).
        reference: sorted times in seconds, shape (m,).
        tolerance: the maximum distance of a matched pair, in seconds.

    Returns:
        Whether each detected boundary is matched, shape (n,).
    """
    is_matched = np.zeros(len(detected), bool)
    max_distance = tolerance + TOLERANCE_EPSILON_SECONDS
    reference_index = 0
    for detected_index, time in enumerate(detected):
        while reference_index < len(reference) and reference[reference_index] < time - max_distance:
            reference_index += 1
        if reference_index < len(reference) and reference[reference_index] <= time + max_distance:
            is_matched[detected_index] = True
            reference_index += 1
    return is_matched


def count_boundaries(detected: Float64Array, reference: Float64Array, tolerance: float) -> Counts:
    """Count the hits of `match_boundaries`, which takes the same arguments."""
    hit_count = int(match_boundaries(detected, reference, tolerance).sum())
    return Counts(hit_count, len(detected), len(reference))


def count_frames(is_detected: NDArray[np.bool_], is_reference: NDArray[np.bool_]) -> Counts:
    """Count the positives of a binary classification. Both masks have shape (frames,)."""
    is_hit = is_detected & is_reference
    return Counts(int(is_hit.sum()), int(is_detected.sum()), int(is_reference.sum()))


def compute_inside_mask(times: Float64Array, intervals: Float64Array) -> NDArray[np.bool_]:
    """Return whether each of `times` is after the start of an interval, and not after its end.

    Args:
        times: in seconds, shape (n,).
        intervals: sorted and disjoint starts and ends in seconds, shape (m, 2).
    """
    preceding_edge_counts = intervals.ravel().searchsorted(times)
    return np.asarray(preceding_edge_counts % 2 == 1)


def count_speech(
    detected: Sequence[Interval], turns: Sequence[Interval], duration: float
) -> Counts:
    """Count the speech frames of `detected` and the reference `turns` in `duration` seconds."""
    frame_count = int(duration / SPEECH_FRAME_SECONDS)
    frame_centres = (np.arange(frame_count) + 0.5) * SPEECH_FRAME_SECONDS
    collars = [
        Interval(edge - SPEECH_COLLAR_SECONDS, edge + SPEECH_COLLAR_SECONDS)
        for edge in list_edges(turns)
    ]
    is_scored = ~_compute_frame_mask(collars, frame_centres)
    is_detected = _compute_frame_mask(detected, frame_centres)[is_scored]
    is_reference = _compute_frame_mask(turns, frame_centres)[is_scored]
    return count_frames(is_detected, is_reference)


def _compute_frame_mask(
    intervals: Iterable[Interval], frame_centres: Float64Array
) -> NDArray[np.bool_]:
    """Return whether each frame's centre is in any of `intervals`."""
    mask = np.zeros(len(frame_centres), bool)
    for start, end, _ in intervals:
        mask[frame_centres.searchsorted(start) : frame_centres.searchsorted(end)] = True
    return mask
