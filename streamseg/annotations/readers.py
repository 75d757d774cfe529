"""Find and read a recording's reference labels: TextGrid, TIMIT's .phn and .wrd, and RTTM."""

import math
import re
import reprlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from streamseg.annotations.intervals import Annotation, Interval
from streamseg.annotations.line_formats import parse_rttm, parse_timit, select_turns
from streamseg.annotations.textgrid_parser import parse_textgrid, select_tiers
from streamseg.errors import LabelError
from streamseg.events import Tier
from streamseg.text import read_text

TIMIT_TIERS: dict[str, Tier] = {".phn": "phone", ".wrd": "word"}
LABEL_SUFFIXES = (".textgrid", ".rttm", *TIMIT_TIERS)
#: Files that accompany recordings and are not audio: labels, transcripts and results.
SIDECAR_SUFFIXES = frozenset({*LABEL_SUFFIXES, ".txt", ".lab", ".csv", ".json", ".jsonl", ".tsv"})
#: A TextGrid of words and phones takes about 6 MB per hour of speech.
MAX_FILE_BYTES = 128_000_000
SILENCE_LABELS = frozenset({"", "h#", "sil", "sp", "<sil>", "<eps>", "<p:>"})


def find_label_files(audio_path: Path) -> list[Path]:
    """Return the label files in a recording's directory that are named after it.

    For `a.wav`, the names `a.wav.phn` and `a.phn` are tried in that order.

    Raises:
        LabelError: two files of the same format match.
    """
    directory = audio_path.parent
    paths_by_stem = _index_directory(directory, directory.stat().st_mtime_ns)
    # Converted copies of TIMIT have names like SA1.WAV.wav.
    timit_stem = re.sub(r"(?i)\.wav$", "", audio_path.stem)
    for stem in (audio_path.name, audio_path.stem, timit_stem):
        label_paths = _select_label_files(stem, paths_by_stem.get(stem.lower(), []))
        if label_paths:
            return label_paths
    return []


def read_labels(
    paths: Iterable[Path],
    tier_names: Mapping[Tier, str] | None = None,
    recording: Path | None = None,
) -> Annotation:
    """Read and combine label files. For the same tier, TIMIT and RTTM override a TextGrid.

    Args:
        paths: the label files. A file with an unknown suffix is parsed as a TextGrid.
        tier_names: the names of TextGrid tiers that are not recognized automatically.
        recording: if not None, an RTTM's file field must identify this recording.

    Returns:
        Each tier's intervals in seconds, sorted, without those labelled as silence.

    Raises:
        LabelError: a file is unreadable, malformed or too large.
    """
    annotation: Annotation = {}
    textgrids_first = sorted(paths, key=lambda path: path.suffix.lower() != ".textgrid")
    for path in textgrids_first:
        try:
            for tier, intervals in _read_label_file(path, tier_names or {}, recording).items():
                _validate_times(intervals)
                annotation[tier] = _remove_silence(intervals)
        except OSError as error:
            raise LabelError(f"{path}: {error.strerror}; check the path") from None
        except ValueError as error:
            raise LabelError(f"{path}: {error}") from None
    return annotation


@lru_cache(maxsize=16)
def _index_directory(directory: Path, _mtime_ns: int) -> dict[str, list[Path]]:
    """Group files by lowercase stem, and recordings also by lowercase name.

    `_mtime_ns` is only a cache key, which invalidates the entry when the directory changes.
    """
    paths_by_stem: dict[str, list[Path]] = {}
    for path in sorted(directory.iterdir()):
        paths_by_stem.setdefault(path.stem.lower(), []).append(path)
        if _is_recording(path):
            paths_by_stem.setdefault(path.name.lower(), []).append(path)
    return paths_by_stem


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() not in SIDECAR_SUFFIXES


def _select_label_files(stem: str, candidates: list[Path]) -> list[Path]:
    """Select at most one file per format from `candidates`, which match `stem` ignoring case.

    An exact match is preferred. A stem in another case is accepted unless it is a recording's.
    """
    recordings = filter(_is_recording, candidates)
    recording_names = {name for path in recordings for name in (path.stem, path.name)}
    label_paths = []
    for suffix in LABEL_SUFFIXES:
        same_format = [path for path in candidates if path.suffix.lower() == suffix]
        matches = [path for path in same_format if path.stem == stem]
        if not matches:
            matches = [path for path in same_format if path.stem not in recording_names]
        if len(matches) > 1:
            raise LabelError(f"{matches[0]} and {matches[1]} label the same recording; keep one")
        label_paths += matches
    return label_paths


def _read_label_file(
    path: Path, tier_names: Mapping[Tier, str], recording: Path | None
) -> Annotation:
    # Only the times matter, so undecodable bytes of a legacy encoding are replaced.
    text = read_text(path, limit=MAX_FILE_BYTES, errors="replace")
    suffix = path.suffix.lower()
    if suffix == ".rttm":
        return {"speech": select_turns(parse_rttm(text), path, recording)}
    if suffix in TIMIT_TIERS:
        return {TIMIT_TIERS[suffix]: parse_timit(text)}
    return select_tiers(parse_textgrid(text), tier_names)


def _validate_times(intervals: list[Interval]) -> None:
    for start, end, label in intervals:
        if not -math.inf < start <= end < math.inf:
            raise ValueError(
                f"the interval {reprlib.repr(label)} has start={start} s and end={end} s,"
                " expected finite start <= end; correct its times"
            )


def _remove_silence(intervals: list[Interval]) -> list[Interval]:
    stripped = (interval._replace(label=interval.label.strip()) for interval in intervals)
    return sorted(interval for interval in stripped if interval.label.lower() not in SILENCE_LABELS)
