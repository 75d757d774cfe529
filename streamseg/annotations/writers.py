"""The output formats. Writers are incremental, so memory use does not grow with the recording."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO, override

from streamseg.annotations.spans import SpanTracker
from streamseg.annotations.textgrid_writer import TextGridWriter
from streamseg.events import PROTOCOL_VERSION, Boundary, Tier
from streamseg.labels.phones import NEUTRAL_MOUTH, PHONES, RESTING_MOUTH
from streamseg.text import (
    escape_control_characters,
    escape_spreadsheet_path,
    escape_spreadsheet_text,
)

CSV_HEADER = "stream,tier,edge,sample,time,score,label\n"

# Records are flat, so the encoder can skip its cycle check, which is a fifth of its time.
_encode_json = json.JSONEncoder(check_circular=False).encode


class WriterOptions(NamedTuple):
    """The arguments that every format's writer is constructed with."""

    #: The recording's name, for the formats that store it.
    stream: str
    tiers: Sequence[Tier]
    #: Only `TextGridWriter` uses these two.
    doubtful: bool = False
    talker: str = ""


class Writer(Protocol):
    """Writes one recording's boundaries to a text stream."""

    def write(self, boundaries: list[Boundary]) -> None:
        """Add `boundaries`, in the order in which the engine emitted them."""

    def finish(self, duration: float) -> None:
        """Write any buffered output for a recording of `duration` seconds. Call this once."""


class JsonLinesWriter(Writer):
    """Writes one JSON object per boundary, with the wire protocol's field names."""

    def __init__(self, output: TextIO, options: WriterOptions) -> None:
        self._output = output
        self._stream = options.stream

    @override
    def write(self, boundaries: list[Boundary]) -> None:
        for boundary in boundaries:
            record = {
                "v": PROTOCOL_VERSION,
                "type": boundary.type,
                "stream": self._stream,
                "tier": boundary.tier,
                "edge": boundary.edge,
                "sample": boundary.sample,
                "time": boundary.time,
                "score": boundary.score,
                "label": boundary.label,
            }
            self._output.write(_encode_json(record) + "\n")


class CsvWriter(Writer):
    """Writes one row per boundary, in the columns of `CSV_HEADER`, which the caller writes."""

    def __init__(self, output: TextIO, options: WriterOptions) -> None:
        self._csv_writer = csv.writer(output, lineterminator="\n")
        self._stream = escape_spreadsheet_path(options.stream)

    @override
    def write(self, boundaries: list[Boundary]) -> None:
        for boundary in boundaries:
            row = (
                self._stream,
                boundary.tier,
                boundary.edge,
                boundary.sample,
                f"{boundary.time:.6f}",
                boundary.score,
                escape_spreadsheet_text(boundary.label),
            )
            self._csv_writer.writerow(row)


class AudacityWriter(Writer):
    """Writes an Audacity label track: a start, an end and a text such as "phone 7 sh" per span."""

    def __init__(self, output: TextIO, _options: WriterOptions) -> None:
        self._output = output
        self._tracker = SpanTracker()

    @override
    def write(self, boundaries: list[Boundary]) -> None:
        for tier, number, start, end in self._tracker.pair_boundaries(boundaries):
            text = f"{tier} {number} {escape_control_characters(start.label)}".rstrip()
            self._output.write(f"{start.time:.6f}\t{end.time:.6f}\t{text}\n")


class RhubarbWriter(Writer):
    """Writes Rhubarb Lip Sync's TSV: a timestamp and a mouth shape for each change of shape.

    The first row is at 0, and the last at the recording's end. Timestamps have a resolution of
    10 ms, so a change is pending until no later change can replace it at the same timestamp.
    """

    def __init__(self, output: TextIO, _options: WriterOptions) -> None:
        self._output = output
        self._written_shape = ""
        self._pending_timestamp = "0.00"
        self._pending_shape = RESTING_MOUTH

    @override
    def write(self, boundaries: list[Boundary]) -> None:
        for boundary in boundaries:
            if boundary.tier == "phone":
                self._set_shape(boundary.time, _get_mouth_shape(boundary))

    @override
    def finish(self, duration: float) -> None:
        self._set_shape(duration, RESTING_MOUTH)
        self._write_pending_row()

    def _set_shape(self, seconds: float, shape: str) -> None:
        timestamp = f"{seconds:.2f}"
        if timestamp != self._pending_timestamp and self._pending_shape != self._written_shape:
            self._write_pending_row()
        self._pending_timestamp = timestamp
        self._pending_shape = shape

    def _write_pending_row(self) -> None:
        self._output.write(f"{self._pending_timestamp}\t{self._pending_shape}\n")
        self._written_shape = self._pending_shape


def _get_mouth_shape(boundary: Boundary) -> str:
    """Return the mouth shape that follows a phone boundary."""
    if boundary.edge == "end":
        return RESTING_MOUTH
    if boundary.label in PHONES:
        return PHONES[boundary.label].mouth
    return NEUTRAL_MOUTH


def _create_textgrid_writer(output: TextIO, options: WriterOptions) -> Writer:
    return TextGridWriter(output, options.tiers, doubtful=options.doubtful, talker=options.talker)


class OutputFormat(NamedTuple):
    """A value of `--format`."""

    suffix: str
    create_writer: Callable[[TextIO, WriterOptions], Writer]
    #: Whether every line has the recording's name, so that one file can store several recordings.
    has_stream_field: bool = False
    #: Written once per file, before any writer's output.
    header: str = ""


FORMATS = {
    "jsonl": OutputFormat(".jsonl", JsonLinesWriter, has_stream_field=True),
    "csv": OutputFormat(".csv", CsvWriter, has_stream_field=True, header=CSV_HEADER),
    "audacity": OutputFormat(".txt", AudacityWriter),
    "textgrid": OutputFormat(".TextGrid", _create_textgrid_writer),
    "rhubarb": OutputFormat(".tsv", RhubarbWriter),
}


def find_format_by_suffix(path: Path) -> OutputFormat | None:
    """Return the format with the suffix of `path`, ignoring case, or None."""
    for output_format in FORMATS.values():
        if output_format.suffix.lower() == path.suffix.lower():
            return output_format
    return None
