"""The live terminal view: a level meter and a scrolling timeline for each stream.

The calling thread adds events to one `StreamPanel` per stream. Rich's refresh thread renders the
panels at a fixed rate, and one lock guards them.
"""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from itertools import pairwise

from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamseg.events import SIGNAL_WARNINGS, BoundaryEvent, Event, Idle, Lost, Status
from streamseg.text import escape_control_characters

REFRESH_RATE_HZ = 12
SECONDS_PER_COLUMN = 0.04
#: Widths are in terminal columns.
TIER_NAME_WIDTH = 9
UNIT_COUNT_WIDTH = 7
MIN_TIMELINE_WIDTH = 10
METER_WIDTH = 24
METER_RANGE_DB = 72
#: Adjacent units alternate between two styles and two glyphs.
TIER_STYLES = {
    "speech": ("green", "bright_green"),
    "word": ("blue", "bright_cyan"),
    "syllable": ("magenta", "bright_magenta"),
    "phone": ("red", "bright_yellow"),
}
UNIT_GLYPHS = ("█", "▓")
EMPTY_GLYPH = "·"
#: Per tier; more than the widest terminal can show.
MAX_BOUNDARY_COUNT = 1000
#: Between heartbeats, the stream time is extrapolated by up to this much, for smooth scrolling.
MAX_EXTRAPOLATION_SECONDS = 0.25
#: After this long without a status, a call is assumed to have ended and its `end` to be lost.
STATUS_TIMEOUT_SECONDS = 5


class StreamPanel:
    """The display state of one run of one stream."""

    def __init__(self, name: str, run: str, tiers: list[str]) -> None:
        self.run = run
        self._name = escape_control_characters(name)
        self._boundaries = {tier: deque[BoundaryEvent](maxlen=MAX_BOUNDARY_COUNT) for tier in tiers}
        self._unit_counts = Counter[str]()
        self._lost_event_count = 0
        self._status: Status | None = None
        self._status_received_at = time.monotonic()

    @property
    def is_expired(self) -> bool:
        """Whether to remove the panel. Calls are removed when they end; sources remain."""
        has_timed_out = time.monotonic() - self._status_received_at > STATUS_TIMEOUT_SECONDS
        if self._status is None:
            return has_timed_out
        return self._status.ends_call or (self._status.call and has_timed_out)

    def add_event(self, event: Event) -> None:
        """Update the panel with one of its stream's events."""
        if isinstance(event, BoundaryEvent):
            self._boundaries[event.tier].append(event)
            if event.edge != "end":
                self._unit_counts[event.tier] += 1
        elif isinstance(event, Status):
            self._status = event
            self._status_received_at = time.monotonic()
        elif isinstance(event, Lost) and self._status is not None:
            self._lost_event_count += event.count

    def render_lines(self, width: int) -> list[Text]:
        """Render the panel for a terminal of `width` columns; it is empty until the first status.

        Returns:
            A header and one timeline per tier, then the latest phone labels and warnings, if any.
        """
        status = self._status
        if status is None:
            return []
        stream_time = self._estimate_stream_time(status)
        timeline_width = max(width - TIER_NAME_WIDTH - UNIT_COUNT_WIDTH, MIN_TIMELINE_WIDTH)
        tiers = [tier for tier in self._boundaries if tier in status.watermarks]

        lines = [self._render_header(status, stream_time)]
        for tier in tiers:
            lines.append(self._render_timeline(tier, status, stream_time, timeline_width))
        if "phone" in tiers and (phone_labels := self._format_phone_labels(timeline_width)):
            lines.append(Text(" " * TIER_NAME_WIDTH + phone_labels, no_wrap=True))
        if warnings := self._format_warnings(status):
            lines.append(Text(escape_control_characters(warnings), "yellow"))
        return lines

    def _estimate_stream_time(self, status: Status) -> float:
        stream_time = _convert_to_seconds(status.sample, status)
        if status.state == "running":
            status_age = time.monotonic() - self._status_received_at
            stream_time += min(status_age, MAX_EXTRAPOLATION_SECONDS)
        return stream_time

    def _render_header(self, status: Status, stream_time: float) -> Text:
        level_fraction = min(max(1 + status.level / METER_RANGE_DB, 0), 1)
        filled_width = round(METER_WIDTH * level_fraction)
        return Text.assemble(
            (self._name, "bold"),
            f"  {status.state}  {stream_time:.1f} s  ",
            ("━" * filled_width, "red" if status.signal == "clipping" else "green"),
            (EMPTY_GLYPH * (METER_WIDTH - filled_width), "dim"),
            f" {status.level:.0f} dB",
        )

    def _render_timeline(self, tier: str, status: Status, stream_time: float, width: int) -> Text:
        """Render the units of `tier` in `width` columns, the last of which is `stream_time`."""
        first_column = math.floor(stream_time / SECONDS_PER_COLUMN) - width
        boundaries = self._boundaries[tier]
        # An open unit is drawn only up to the time before which its end would have been reported.
        latency = status.latency.get("word", min(status.latency.values(), default=0))
        times = [*(boundary.time for boundary in boundaries), stream_time - latency]
        columns = [
            min(round(seconds / SECONDS_PER_COLUMN) - first_column, width) for seconds in times
        ]

        line = Text(tier.ljust(TIER_NAME_WIDTH), no_wrap=True)
        cursor = 0
        for boundary, (start_column, end_column) in zip(boundaries, pairwise(columns), strict=True):
            unit_width = end_column - max(start_column, cursor)
            if boundary.edge != "end" and unit_width > 0:
                parity = boundary.seq % 2
                line.append(EMPTY_GLYPH * (start_column - cursor), "dim")
                line.append(UNIT_GLYPHS[parity] * unit_width, TIER_STYLES[tier][parity])
                cursor = end_column
        line.append(EMPTY_GLYPH * (width - cursor), "dim")
        line.append(f"{self._unit_counts[tier]:>{UNIT_COUNT_WIDTH}}")
        return line

    def _format_phone_labels(self, width: int) -> str:
        """Return the latest phone labels, right-aligned in `width` columns, with | for a pause.

        They are not aligned with the timeline, where most phones are narrower than their label.
        """
        text = ""
        for boundary in reversed(self._boundaries["phone"]):
            label = escape_control_characters(boundary.label) or "|"
            extended_text = f"{label} {text}"
            if cell_len(extended_text) > width:
                break
            text = extended_text
        if not text.strip("| "):
            return ""
        return " " * (width - cell_len(text)) + text

    def _format_warnings(self, status: Status) -> str:
        warnings = []
        if input_warning := status.detail or SIGNAL_WARNINGS.get(status.signal):
            warnings.append(input_warning)
        if status.lost_samples > 0:
            warnings.append(f"{_convert_to_seconds(status.lost_samples, status):.1f} s lost")
        if self._lost_event_count > 0:
            warnings.append(f"{self._lost_event_count} events missed")
        return "; ".join(warnings)


def show_live_view(events: Iterable[Event], tiers: list[str]) -> None:
    """Display `tiers` for every stream in `events`, until the iterable is exhausted."""
    console = Console()
    panels: dict[str, StreamPanel] = {}
    panels_lock = threading.Lock()

    def render_view() -> Group:
        with panels_lock:
            _remove_expired_panels(panels)
            return _render_panels(panels, console)

    with Live(console=console, get_renderable=render_view, refresh_per_second=REFRESH_RATE_HZ):
        for event in events:
            if isinstance(event, Idle):
                continue
            with panels_lock:
                if event.stream not in panels or panels[event.stream].run != event.run:
                    panels[event.stream] = StreamPanel(event.stream, event.run, tiers)
                panels[event.stream].add_event(event)


def _remove_expired_panels(panels: dict[str, StreamPanel]) -> None:
    for stream, panel in list(panels.items()):
        if panel.is_expired:
            del panels[stream]


def _render_panels(panels: dict[str, StreamPanel], console: Console) -> Group:
    # A panel takes at least two lines, so any further panels would be off the screen.
    max_panel_count = console.height // 2 + 1
    visible_streams = sorted(panels)[:max_panel_count]
    lines = [
        line for stream in visible_streams for line in panels[stream].render_lines(console.width)
    ]
    if not lines:
        return Group(Text("waiting for a stream", "dim"))
    return Group(*lines)


def _convert_to_seconds(sample_count: int, status: Status) -> float:
    # The sample rate is 0 until the source has been opened.
    return sample_count / (status.sample_rate or 1)
