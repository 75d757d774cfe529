"""Make words, syllables and phones nest exactly, as annotation tools expect.

The live engine decides each tier at its own latency and retracts nothing, so the tiers can disagree
slightly. Here the parent tier takes precedence. Each unit of the outermost tier is buffered until
no overlapping boundary can still arrive. It is then subdivided at the starts of the next tier's
spans, and each resulting child is subdivided in turn. Children therefore tile their parent
exactly, and any part of a span outside every parent is dropped. The speech tier is not nested.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from streamseg.annotations.spans import Span, SpanTracker
from streamseg.events import Boundary, Tier

#: An upper bound on the difference between any two tiers' latencies.
MAX_TIER_SKEW_SECONDS = 1.0
#: A child's edge this close to its parent's edge snaps to it, which avoids a very short child.
SNAP_DISTANCE_SECONDS = 0.03


class UnitEdge(NamedTuple):
    """One end of a nested unit."""

    #: In seconds.
    time: float
    #: 0 if the unit's own tier has no boundary at this time.
    score: float


class Unit(NamedTuple):
    """An utterance, word, syllable or phone after nesting."""

    tier: Tier
    start: UnitEdge
    end: UnitEdge
    label: str = ""


class TierNester:
    """Converts a stream of boundaries into exactly nested units.

    Args:
        tiers: the tiers of the boundaries, from the outermost to the innermost.
    """

    def __init__(self, tiers: Sequence[Tier]) -> None:
        self._nested_tiers: list[Tier] = [tier for tier in tiers if tier != "speech"]
        self._tracker = SpanTracker()
        self._pending_spans = {tier: deque[Span]() for tier in self._nested_tiers}

    def feed(self, boundaries: list[Boundary]) -> Iterator[Unit]:
        """Yield the units that `boundaries` make final, each parent before its children."""
        for span in self._tracker.pair_boundaries(boundaries):
            if span.tier == "speech":
                yield _convert_span(span)
            else:
                self._pending_spans[span.tier].append(span)
        if boundaries:
            yield from self._emit_units(self._compute_watermark(boundaries[-1].time))

    def finish(self) -> Iterator[Unit]:
        """Yield all remaining units."""
        return self._emit_units(math.inf)

    def _compute_watermark(self, latest_time: float) -> float:
        """Return the time before which every nested tier's spans are complete."""
        # A span that is still open may start inside a parent that has already ended.
        open_times = [
            start.time for tier, start in self._tracker.open_starts.items() if tier != "speech"
        ]
        return min([latest_time - MAX_TIER_SKEW_SECONDS, *open_times])

    def _emit_units(self, watermark: float) -> Iterator[Unit]:
        if not self._nested_tiers:
            return
        outermost_tier, *inner_tiers = self._nested_tiers
        outermost_spans = self._pending_spans[outermost_tier]
        while outermost_spans and outermost_spans[0].end.time <= watermark:
            units = [_convert_span(outermost_spans.popleft())]
            yield from units
            for tier in inner_tiers:
                units = [child for parent in units for child in self._subdivide_unit(parent, tier)]
                yield from units

    def _subdivide_unit(self, parent: Unit, child_tier: Tier) -> Iterator[Unit]:
        pending_spans = self._pending_spans[child_tier]
        while pending_spans and pending_spans[0].end.time <= parent.start.time:
            pending_spans.popleft()
        # These stay in the queue, because the last may also overlap the next parent.
        spans = list(takewhile(lambda span: span.start.time < parent.end.time, pending_spans))
        for start, end in pairwise(_find_child_edges(parent, spans)):
            yield Unit(child_tier, start, end, _select_label(start.time, end.time, spans))


def _convert_span(span: Span) -> Unit:
    start = UnitEdge(span.start.time, span.start.score)
    end = UnitEdge(span.end.time, span.end.score)
    return Unit(span.tier, start, end, span.start.label)


def _find_child_edges(parent: Unit, spans: list[Span]) -> list[UnitEdge]:
    """Return the edges that subdivide `parent`, including its own, from the overlapping `spans`."""
    scores = {
        boundary.time: boundary.score for span in spans for boundary in (span.start, span.end)
    }
    # Nothing snaps to a parent's edge at which the child tier already has a boundary.
    min_time = parent.start.time
    if min_time not in scores:
        min_time += SNAP_DISTANCE_SECONDS
    max_time = parent.end.time
    if max_time not in scores:
        max_time -= SNAP_DISTANCE_SECONDS
    # Only starts subdivide, so a pause inside the parent becomes part of the preceding child.
    inner_times = [span.start.time for span in spans[1:] if min_time < span.start.time < max_time]
    times = [parent.start.time, *inner_times, parent.end.time]
    return [UnitEdge(time, scores.get(time, 0.0)) for time in times]


def _select_label(start: float, end: float, spans: list[Span]) -> str:
    """Return the label of the span with the largest overlap with [start, end]."""
    overlaps = (
        (min(end, span.end.time) - max(start, span.start.time), span.start.label) for span in spans
    )
    _, label = max(overlaps, default=(0, ""))
    return label
