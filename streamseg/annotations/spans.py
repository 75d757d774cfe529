"""Pair boundaries into the spans that they delimit."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamseg.events import Boundary, Tier


class Span(NamedTuple):
    """One utterance, word, syllable or phone, with the boundaries that delimit it."""

    tier: Tier
    #: The 1-based index within the tier.
    number: int
    start: Boundary
    end: Boundary


class SpanTracker:
    """Pairs the start and end boundaries of each tier incrementally."""

    def __init__(self) -> None:
        #: Per tier, the start of the span that has not ended yet.
        self.open_starts: dict[Tier, Boundary] = {}
        self._span_counts: dict[Tier, int] = {}

    def add_boundary(self, boundary: Boundary) -> Span | None:
        """Add `boundary`, and return the span that it ends, or None if it ends no open span."""
        tier = boundary.tier
        start = self.open_starts.pop(tier, None)
        if boundary.edge != "end":
            self.open_starts[tier] = boundary
        if start is None or boundary.edge == "start":
            return None
        self._span_counts[tier] = self._span_counts.get(tier, 0) + 1
        return Span(tier, self._span_counts[tier], start, boundary)

    def pair_boundaries(self, boundaries: Iterable[Boundary]) -> Iterator[Span]:
        """Add each of `boundaries`, and yield the spans that they end."""
        for boundary in boundaries:
            span = self.add_boundary(boundary)
            if span is not None:
                yield span
