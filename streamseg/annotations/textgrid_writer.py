"""Write boundaries in Praat's long TextGrid format.

The format stores one tier after another, each preceded by its entry count, whereas boundaries
arrive interleaved. Each tier therefore spools its entries to a temporary file, so that memory use
is independent of the recording's length, and `finish` concatenates the spools.
"""

import shutil
import tempfile
from collections.abc import Sequence
from typing import ClassVar, TextIO, override

from streamseg.annotations.nesting import TierNester, Unit
from streamseg.events import Boundary, Tier
from streamseg.text import escape_control_characters

#: A boundary with a lower score is marked in the `doubtful` tier.
DOUBTFUL_SCORE_THRESHOLD = 0.7
#: Praat rejects a TextGrid of zero duration.
MIN_DURATION_SECONDS = 1e-6


class TextGridWriter:
    """Writes one TextGrid, in which words, syllables and phones nest exactly.

    Args:
        output: receives the whole TextGrid when `finish` is called.
        tiers: the tiers to write, from the outermost to the innermost.
        doubtful: whether to add a point tier that marks boundaries with low scores.
        talker: a prefix for the tier names, as in "Mary - word".
    """

    def __init__(
        self, output: TextIO, tiers: Sequence[Tier], *, doubtful: bool = False, talker: str = ""
    ) -> None:
        self._output = output
        self._tiers = tiers
        self._marks_doubtful = doubtful
        self._completed_tiers: list[_SpooledTier] = []
        self._open_tiers(talker)

    def start_talker(self, talker: str) -> None:
        """Complete the current tiers, and write subsequent boundaries to new tiers of `talker`."""
        self._complete_tiers()
        self._open_tiers(talker)

    def write(self, boundaries: list[Boundary]) -> None:
        """Add `boundaries`, in the order in which the engine emitted them."""
        self._add_units(list(self._nester.feed(boundaries)))

    def finish(self, duration: float) -> None:
        """Write the TextGrid of a recording of `duration` seconds."""
        self._complete_tiers()
        duration = max(duration, MIN_DURATION_SECONDS)
        self._output.write(
            'File type = "ooTextFile"\n'
            'Object class = "TextGrid"\n'
            "\n"
            "xmin = 0\n"
            f"xmax = {duration:.9f}\n"
            "tiers? <exists>\n"
            f"size = {len(self._completed_tiers)}\n"
            "item []:\n"
        )
        for tier_number, tier in enumerate(self._completed_tiers, 1):
            tier.write(self._output, tier_number, duration)

    def _open_tiers(self, talker: str) -> None:
        prefix = f"{talker} - " if talker else ""
        self._interval_tiers = {tier: _IntervalTier(prefix + tier) for tier in self._tiers}
        self._doubtful_tier = _PointTier(f"{prefix}doubtful") if self._marks_doubtful else None
        self._nester = TierNester(self._tiers)

    def _complete_tiers(self) -> None:
        self._add_units(list(self._nester.finish()))
        self._completed_tiers.extend(self._interval_tiers.values())
        if self._doubtful_tier is not None:
            self._completed_tiers.append(self._doubtful_tier)

    def _add_units(self, units: list[Unit]) -> None:
        for tier, start, end, label in units:
            self._interval_tiers[tier].add_unit(start.time, end.time, label)
        if self._doubtful_tier is not None:
            for time, mark in _find_doubtful_edges(units):
                self._doubtful_tier.add_point(time, mark)


class _SpooledTier:
    """A tier whose entries are kept in a temporary file until their count is known."""

    praat_class: ClassVar[str]
    entry_field: ClassVar[str]

    def __init__(self, name: str) -> None:
        self._name = name
        self._spool = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        self._entry_count = 0
        self._end_time = 0.0

    def write(self, output: TextIO, tier_number: int, duration: float) -> None:
        """Write the tier's header and entries to `output`, and close the spool."""
        output.write(
            f"    item [{tier_number}]:\n"
            f'        class = "{self.praat_class}"\n'
            f'        name = "{self._name}"\n'
            "        xmin = 0\n"
            f"        xmax = {duration:.9f}\n"
            f"        {self.entry_field}: size = {self._entry_count}\n"
        )
        with self._spool:
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, output)

    def _append_entry(self, *fields: str) -> None:
        self._entry_count += 1
        header = f"        {self.entry_field} [{self._entry_count}]:"
        self._spool.write("\n            ".join([header, *fields]) + "\n")


class _IntervalTier(_SpooledTier):
    """Contiguous intervals from 0 to the recording's end; a pause has empty text."""

    praat_class = "IntervalTier"
    entry_field = "intervals"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._unit_count = 0

    def add_unit(self, start: float, end: float, label: str) -> None:
        """Append a unit. Without a label it gets its number, to distinguish it from a pause."""
        self._unit_count += 1
        self._extend_to(start, "")
        self._extend_to(end, label or str(self._unit_count))

    @override
    def write(self, output: TextIO, tier_number: int, duration: float) -> None:
        self._extend_to(duration, "")
        super().write(output, tier_number, duration)

    def _extend_to(self, end: float, text: str) -> None:
        if end > self._end_time:
            self._append_entry(
                f"xmin = {self._end_time:.9f}", f"xmax = {end:.9f}", f"text = {_quote_text(text)}"
            )
            self._end_time = end


class _PointTier(_SpooledTier):
    """Marks at strictly increasing times."""

    praat_class = "TextTier"
    entry_field = "points"

    def add_point(self, time: float, mark: str) -> None:
        """Append a point, unless `time` is not after the previous point."""
        if time > self._end_time or self._entry_count == 0:
            self._append_entry(f"number = {time:.9f}", f"mark = {_quote_text(mark)}")
            self._end_time = time


def _find_doubtful_edges(units: list[Unit]) -> list[tuple[float, str]]:
    """Return the time and mark of each low-scoring edge, sorted, with one mark per time."""
    marks: dict[float, str] = {}
    for unit in units:
        if unit.tier == "speech":
            continue
        for edge in (unit.start, unit.end):
            if edge.score < DOUBTFUL_SCORE_THRESHOLD:
                marks.setdefault(edge.time, f"{unit.tier} {edge.score:.2f}")
    return sorted(marks.items())


def _quote_text(text: str) -> str:
    escaped = escape_control_characters(text).replace('"', '""')
    return f'"{escaped}"'
