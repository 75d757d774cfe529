"""Compute a recording's speaking time, pause statistics and speech rates."""

from typing import NamedTuple

import numpy as np

from streamseg.arrays import Float64Array


class Summary(NamedTuple):
    """One row of `streamseg summary`; the field names are its CSV columns.

    Times are in seconds and rates are per second. An undefined value is None.
    """

    duration: float
    #: From the start of the first word to the end of the last, excluding pauses.
    speaking: float
    pauses: int
    pause_total: float
    pause_mean: float | None
    pause_longest: float | None
    words: int
    syllables: int | None
    #: A speech rate includes the pauses in its denominator; an articulation rate excludes them.
    word_rate: float | None
    word_articulation: float | None
    syllable_rate: float | None
    syllable_articulation: float | None


def compute_summary(
    duration: float,
    word_intervals: Float64Array,
    syllable_count: int | None,
    *,
    min_pause_seconds: float,
) -> Summary:
    """Summarize one recording. Leading and trailing silence does not count as a pause.

    Args:
        duration: the recording's length in seconds.
        word_intervals: shape (words, 2); each word's start and end in seconds, sorted.
        syllable_count: None if the model has no syllable tier.
        min_pause_seconds: the minimum gap between words, in seconds, that counts as a pause.
    """
    word_count = len(word_intervals)
    gaps = word_intervals[1:, 0] - word_intervals[:-1, 1]
    pauses = gaps[(gaps >= min_pause_seconds) & (gaps > 0)]
    pause_seconds = float(pauses.sum())
    elapsed_seconds = float(np.ptp(word_intervals)) if word_count else 0.0
    speaking_seconds = elapsed_seconds - pause_seconds
    return Summary(
        duration=duration,
        speaking=speaking_seconds,
        pauses=len(pauses),
        pause_total=pause_seconds,
        pause_mean=float(pauses.mean()) if len(pauses) else None,
        pause_longest=float(pauses.max()) if len(pauses) else None,
        words=word_count,
        syllables=syllable_count,
        word_rate=_compute_rate(word_count, elapsed_seconds),
        word_articulation=_compute_rate(word_count, speaking_seconds),
        syllable_rate=_compute_rate(syllable_count, elapsed_seconds),
        syllable_articulation=_compute_rate(syllable_count, speaking_seconds),
    )


def _compute_rate(count: int | None, seconds: float) -> float | None:
    if count is None or not seconds:
        return None
    return count / seconds
