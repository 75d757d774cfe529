"""Labelled time intervals, independent of any file format."""

from collections.abc import Iterable
from typing import NamedTuple

from streamseg.events import Tier

#: Per annotation file. An hour of speech has about 50,000 words and phones.
MAX_ENTRY_COUNT = 1_000_000


class Interval(NamedTuple):
    """A unit of speech, in seconds. A pause is the time between two intervals."""

    start: float
    end: float
    label: str = ""


type Annotation = dict[Tier, list[Interval]]


def validate_entry_count(entry_count: int) -> None:
    """Raise ValueError if a file's `entry_count` exceeds `MAX_ENTRY_COUNT`."""
    if entry_count > MAX_ENTRY_COUNT:
        raise ValueError(
            f"the entry count {entry_count:,} exceeds the limit of {MAX_ENTRY_COUNT:,};"
            " split the file"
        )


def list_edges(intervals: Iterable[Interval]) -> list[float]:
    """Return the start and the end of each interval in turn. A shared edge appears twice."""
    return [edge for interval in intervals for edge in (interval.start, interval.end)]


def merge_intervals(
    intervals: Iterable[Interval], *, max_gap_seconds: float = 0.0
) -> list[Interval]:
    """Merge intervals that overlap, touch, or are at most `max_gap_seconds` seconds apart.

    Returns:
        Disjoint intervals without labels, sorted by time.
    """
    merged: list[Interval] = []
    for start, end, _ in sorted(intervals):
        if merged and start <= merged[-1].end + max_gap_seconds:
            merged[-1] = Interval(merged[-1].start, max(end, merged[-1].end))
        else:
            merged.append(Interval(start, end))
    return merged
