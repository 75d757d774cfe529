"""Boundary scores of a segmenter on a list of clips."""

from collections.abc import Iterable, Sequence

from benchmarks.support.datasets import Clip
from streamseg import Segmentation, segment
from streamseg.arrays import Float64Array
from streamseg.evaluation.evaluator import Measure
from streamseg.evaluation.metrics import (
    compute_tier_objective,
    count_boundaries,
    get_reference_times,
    pool_counts,
)
from streamseg.settings import Settings

PHONES_20_MS = Measure("phone", 20)
WORDS_20_MS = Measure("word", 20)
WORDS_50_MS = Measure("word", 50)

#: A clip with a segmenter's output for it.
type SegmentedClip = tuple[Clip, Segmentation]


def segment_clips(clips: Iterable[Clip], settings: Settings) -> list[SegmentedClip]:
    """Segment each clip as a new stream, in the default tiers."""
    return [(clip, segment(clip.samples, clip.sample_rate, settings=settings)) for clip in clips]


def score_times(
    clips: Iterable[Clip], times_per_clip: Iterable[Float64Array], measure: Measure
) -> float:
    """Return the R-value of phones, or the F1 of another tier, pooled over `clips`.

    Args:
        clips: the clips, with reference labels for `measure.tier`.
        times_per_clip: the detected boundaries of each clip, in seconds, ascending.
        measure: the tier, and the matching tolerance in milliseconds.
    """
    assert measure.tolerance is not None, f"measure {measure} has no tolerance"
    counts = []
    for clip, times in zip(clips, times_per_clip, strict=True):
        reference = get_reference_times(clip.labels[measure.tier], clip.duration)
        counts.append(count_boundaries(times, reference, measure.tolerance / 1000))
    return compute_tier_objective(measure.tier, pool_counts(counts))


def score_clips(segmented_clips: Sequence[SegmentedClip], measure: Measure) -> float:
    """Return `score_times` for the result of `segment_clips`."""
    clips = (clip for clip, _ in segmented_clips)
    times_per_clip = (segmentation.times(measure.tier) for _, segmentation in segmented_clips)
    return score_times(clips, times_per_clip, measure)
