"""Stores each recording's scores as it finishes, so that an interrupted evaluation can resume.

A journal is a JSON Lines file: a header, then one `ResumeRecord` for each recording scored. It is
only appended to, and may hold the scores of several settings.
"""

import json
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from streamseg.annotations.readers import find_label_files
from streamseg.batch.migration import (
    LEGACY_JOURNAL_PREFIX,
    compute_legacy_journal_key,
    format_legacy_evaluation_method,
    read_legacy_journal_entry,
)
from streamseg.batch.resume import (
    Checksums,
    ResumeRecord,
    build_fingerprint,
    compute_file_checksum,
    compute_resume_key,
)
from streamseg.errors import LabelError, OutputError
from streamseg.evaluation.evaluator import Evaluator, FileCounts, Measure
from streamseg.evaluation.metrics import Counts
from streamseg.files import translate_disk_full

_HEADER = '{"streamseg_journal": 2}\n'


class Journal:
    """The stored scores of one evaluator, keyed by the content of each recording and its labels.

    Args:
        path: the journal, which is created if it is missing or empty.
        evaluator: determines the fingerprint.
        recording_paths: every recording whose scores will be read or added.

    Raises:
        OutputError: if `path` is another kind of file, or the disk is full.
    """

    def __init__(self, path: Path, evaluator: Evaluator, recording_paths: Iterable[Path]) -> None:
        self._path = path
        options = {
            "tolerances_ms": evaluator.tolerances,
            "channel": evaluator.channel,
            "track": evaluator.track,
            "tier_names": dict(evaluator.tier_names),
        }
        self._fingerprint = build_fingerprint(evaluator.settings, options)
        self._legacy_method = format_legacy_evaluation_method(evaluator.settings, self._fingerprint)
        self._scores_by_key: dict[str | None, FileCounts] = {}
        is_empty_file = path.is_file() and path.stat().st_size == 0
        if path.exists() and not is_empty_file:
            self._load_scores()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._append_line(_HEADER)
        self._input_checksums = {
            recording_path: _compute_input_checksums(recording_path)
            for recording_path in recording_paths
        }

    def get_scores(self, recording_path: Path) -> FileCounts | None:
        """Return the scores that an earlier run stored for the same inputs and settings, if any."""
        input_checksums = self._input_checksums[recording_path]
        key = compute_resume_key(self._fingerprint, input_checksums)
        if key is None:
            return None
        if key not in self._scores_by_key and self._legacy_method:
            key = compute_legacy_journal_key(self._legacy_method, input_checksums)
        return self._scores_by_key.get(key)

    def add_scores(self, recording_path: Path, scores: FileCounts) -> None:
        """Append the scores of a recording. Raises `OutputError` if the disk is full."""
        record = ResumeRecord(
            recording=str(recording_path),
            input_checksums=self._input_checksums[recording_path],
            fingerprint=self._fingerprint,
            result=[[*measure, *astuple(counts)] for measure, counts in scores.items()],
        )
        self._append_line(record.encode())

    def _append_line(self, line: str) -> None:
        with translate_disk_full(self._path), self._path.open("a") as file:
            file.write(line)

    def _load_scores(self) -> None:
        """Read every complete line, and remove the partial one that a killed run can leave."""
        format_error = OutputError(f"--resume {self._path} is not a journal; name a new file")
        if not self._path.is_file():
            raise format_error
        with self._path.open("r+b") as file:
            if not file.read(len(_HEADER)).startswith((_HEADER.encode(), LEGACY_JOURNAL_PREFIX)):
                raise format_error
            file.seek(0)
            *lines, partial_line = file.read().split(b"\n")
            try:
                _header, *entry_lines = lines
                self._scores_by_key = dict(_parse_entry(json.loads(line)) for line in entry_lines)
            except ValueError, LookupError, TypeError, AttributeError:
                raise format_error from None
            file.truncate(file.tell() - len(partial_line))


def _parse_entry(fields: dict[str, Any]) -> tuple[str | None, FileCounts]:
    """Return a line's key and scores. Each row is tier, tolerance, hits, found, reference."""
    legacy_entry = read_legacy_journal_entry(fields)
    if legacy_entry:
        key, rows = legacy_entry
    else:
        record = ResumeRecord(**fields)
        key = record.key
        rows = record.result
    return key, {Measure(*row[:2]): Counts(*row[2:]) for row in rows}


def _compute_input_checksums(recording_path: Path) -> Checksums:
    """Return the checksums of a recording and then of its label files, by file name."""
    try:
        paths = [recording_path, *find_label_files(recording_path)]
        return {path.name: compute_file_checksum(path) for path in paths}
    except OSError, LabelError:
        # Scoring reports the error.
        return {recording_path.name: None}
