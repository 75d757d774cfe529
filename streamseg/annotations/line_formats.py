"""Parse the formats that have one interval per line: TIMIT's .phn and .wrd, and RTTM."""

import reprlib
from collections.abc import Iterable
from pathlib import Path

from streamseg.annotations.intervals import Interval, validate_entry_count

#: Speaker turns by the RTTM file field, which identifies a recording.
type TurnsByFileId = dict[str, list[Interval]]

TIMIT_SAMPLE_RATE = 16_000
#: Valid RTTM record types that do not describe a speaker turn.
IGNORED_RTTM_TYPES = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"}
    | {"EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"}
)
RTTM_COMMENT_PREFIXES = (";", "#")
RTTM_NULL = "<NA>"

_format_file_ids = reprlib.Repr(maxlist=3, maxstring=120).repr


def parse_timit(text: str) -> list[Interval]:
    """Parse lines of a start sample, an end sample and a label into intervals in seconds.

    Raises:
        ValueError: a line is malformed, or the file is empty or has too many lines.
    """
    intervals = []
    for line_number, line in _enumerate_lines(text):
        match line.split(maxsplit=2):
            case []:
                continue
            case [start, end, label] if start.isdecimal() and end.isdecimal():
                start_seconds = int(start) / TIMIT_SAMPLE_RATE
                end_seconds = int(end) / TIMIT_SAMPLE_RATE
                intervals.append(Interval(start_seconds, end_seconds, label))
            case _:
                raise ValueError(
                    f"line {line_number} is {reprlib.repr(line)},"
                    " expected two sample numbers and a label"
                )
    if not intervals:
        raise ValueError(
            "the file is empty, expected at least 1 interval;"
            " label a recording without speech as one pause"
        )
    return intervals


def parse_rttm(text: str) -> TurnsByFileId:
    """Parse the SPEAKER records of an RTTM file into intervals in seconds.

    Raises:
        ValueError: a line is malformed, or the file has too many lines.
    """
    turns: TurnsByFileId = {}
    for line_number, line in _enumerate_lines(text):
        fields = line.split(maxsplit=5)
        if _is_ignored_record(fields):
            continue
        try:
            file_id, turn = _parse_speaker_record(fields)
        except ValueError:
            raise ValueError(
                f"line {line_number} is {reprlib.repr(line)},"
                " expected the fields SPEAKER, file, channel, start and duration"
            ) from None
        turns.setdefault(file_id, []).append(turn)
    return turns


def select_turns(turns: TurnsByFileId, rttm_path: Path, recording: Path | None) -> list[Interval]:
    """Return the turns whose file field matches the stem of `rttm_path` or of `recording`.

    If all turns have the same file field, they are also accepted if that field is `<NA>` or
    `recording` is None.

    Raises:
        ValueError: there are turns, and the number of matching file fields is not 1.
    """
    if not turns:
        return []
    stems = [rttm_path.stem, (recording or rttm_path).stem]
    matches = _match_file_ids(list(turns), stems)
    if not matches and len(turns) == 1 and (recording is None or RTTM_NULL in turns):
        matches = list(turns)
    if len(matches) != 1:
        file_ids = _format_file_ids(matches or list(turns))
        raise ValueError(f"the turns have the file fields {file_ids}, expected {rttm_path.stem!r}")
    return turns[matches[0]]


def _enumerate_lines(text: str) -> Iterable[tuple[int, str]]:
    validate_entry_count(text.count("\n"))
    return enumerate(text.split("\n"), 1)


def _is_ignored_record(fields: list[str]) -> bool:
    if not fields:
        return True
    return fields[0].startswith(RTTM_COMMENT_PREFIXES) or fields[0].upper() in IGNORED_RTTM_TYPES


def _parse_speaker_record(fields: list[str]) -> tuple[str, Interval]:
    record_type, file_id, _channel, start, duration, *_ = fields
    if record_type.upper() != "SPEAKER":
        raise ValueError(f"the record type is {record_type!r}, expected 'SPEAKER'")
    return file_id, Interval(float(start), float(start) + float(duration), "speech")


def _match_file_ids(file_ids: list[str], stems: list[str]) -> list[str]:
    # A field cannot contain whitespace, so a stem's spaces appear as underscores.
    expected_ids = {"_".join(stem.split()) for stem in stems}
    exact_matches = [file_id for file_id in file_ids if file_id in expected_ids]
    if exact_matches:
        return exact_matches
    # Some programs write the recording's path in the file field.
    return [
        file_id for file_id in file_ids if expected_ids & {Path(file_id).name, Path(file_id).stem}
    ]
