"""Exports each recording to its own file, with a resume record of what the file was made from.

With `resume`, the record decides what happens to an existing output:

    complete, with the same key       it is skipped, even if edited
    this recording's, but outdated    it is replaced, unless edited
    another recording's               it is reported
    no record                         it is reported if the new output differs

With `overwrite`, whatever is not skipped is replaced. Each output has its own record file, because
workers on several machines write them concurrently.
"""

import hashlib
import json
import os
import threading
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypedDict

from streamseg.batch.discovery import InputRecording, resolve_parent
from streamseg.batch.export import ExportJob, ExportResult
from streamseg.batch.migration import build_legacy_export_fingerprint, upgrade_output_record
from streamseg.batch.resume import (
    Checksums,
    Fingerprint,
    ResumeRecord,
    compute_file_checksum,
    compute_resume_key,
)
from streamseg.errors import OutputError
from streamseg.files import write_atomically
from streamseg.sources.pipes import STDIN

RECORD_DIRECTORY_NAME = ".streamseg"


class OutputState(TypedDict):
    """The result in an output's resume record. The field names are stored keys.

    Attributes:
        is_complete: whether the whole recording was read, and all of its files written.
        clip_count: the number of clips written.
        replaceable_checksums: by file name, the files that a later run may replace if unedited.
    """

    is_complete: bool
    clip_count: int
    replaceable_checksums: Checksums


type OutputRecord = ResumeRecord[OutputState]


@dataclass(frozen=True)
class OutputDirectory:
    """The directory at `path`, with one annotation file for each recording that `job` exports."""

    path: Path
    job: ExportJob

    def get_output_path(self, name: Path) -> Path:
        """Return the annotation file of the recording whose output name is `name`."""
        return self.path / f"{name}{self.job.output_format.suffix}"

    def find_owner(self, name: Path) -> Path | None:
        """Return the resolved path of the recording to which an earlier run gave `name`, if any."""
        record = self._read_record(self.get_output_path(name))
        return Path(record.recording) if record else None

    def export_recording(
        self, recording: InputRecording, *, stop_event: threading.Event | None = None
    ) -> ExportResult:
        """Write the outputs and the resume record of `recording`, or skip it if they are current.

        Setting `stop_event` ends the input.

        Raises:
            AudioError: if the recording cannot be decoded.
            OutputError: if an output cannot be written, or exists and may not be replaced.
        """
        output_path = self.get_output_path(recording.name)
        source_path = resolve_parent(self.job.base_directory / recording.path)
        checksum = None if recording.path == STDIN else compute_file_checksum(source_path)
        input_checksums = {"recording": checksum}
        fingerprint = self.job.build_fingerprint()
        previous = self._read_record(output_path)

        replaceable_checksums: Checksums = {}
        if previous and self.job.resume:
            if _is_same_recording(previous, source_path, checksum):
                is_current = previous.key in self._list_current_keys(fingerprint, input_checksums)
                if is_current and self._has_all_outputs(recording, previous.result):
                    return ExportResult(is_skipped=True)
                replaceable_checksums = previous.result["replaceable_checksums"]
            elif output_path.exists() and not self.job.overwrite:
                raise OutputError(
                    f"{recording.path} is not segmented, as {output_path} was made from"
                    f" {previous.recording}; choose another --out, or --overwrite"
                )
        if previous and self.job.overwrite:
            # Files are replaced one by one, so an interrupted run leaves old and new ones mixed.
            invalidated_state = previous.result | {"is_complete": False}
            self._write_record(output_path, replace(previous, result=invalidated_state))

        result, state = self._write_outputs(recording, replaceable_checksums, stop_event)
        record = ResumeRecord(
            recording=str(source_path),
            input_checksums=input_checksums,
            fingerprint=fingerprint,
            result=state,
        )
        self._write_record(output_path, record)
        return result

    def _list_current_keys(
        self, fingerprint: Fingerprint, input_checksums: Checksums
    ) -> list[str | None]:
        legacy_fingerprint = build_legacy_export_fingerprint(self.job.settings, fingerprint)
        return [
            compute_resume_key(fingerprint, input_checksums),
            compute_resume_key(legacy_fingerprint, input_checksums),
        ]

    def _has_all_outputs(self, recording: InputRecording, state: OutputState) -> bool:
        return (
            state["is_complete"]
            and self.get_output_path(recording.name).exists()
            and len(self.job.list_existing_clips(recording)) >= state["clip_count"]
        )

    def _write_outputs(
        self,
        recording: InputRecording,
        replaceable_checksums: Checksums,
        stop_event: threading.Event | None,
    ) -> tuple[ExportResult, OutputState]:
        output_path = self.get_output_path(recording.name)
        can_replace = partial(self._can_replace, replaceable_checksums)
        with (
            write_atomically(
                output_path, overwrite=can_replace(output_path), accept_identical=self.job.resume
            ) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as output,
        ):
            output.write(self.job.output_format.header)
            result, clip_paths = self.job.write_outputs(
                output, recording, can_replace=can_replace, stop_event=stop_event
            )
        is_complete = not result.incomplete_reason
        # A complete recording's clips are final; an incomplete one's change once it is repaired.
        replaceable_paths = [output_path] if is_complete else [output_path, *clip_paths]
        checksums = {path.name: compute_file_checksum(path) for path in replaceable_paths}
        return result, OutputState(
            is_complete=is_complete, clip_count=len(clip_paths), replaceable_checksums=checksums
        )

    def _can_replace(self, replaceable_checksums: Checksums, path: Path) -> bool:
        if self.job.overwrite:
            return True
        if path.name not in replaceable_checksums:
            return False
        return replaceable_checksums[path.name] == compute_file_checksum(path)

    def _read_record(self, output_path: Path) -> OutputRecord | None:
        """Return the record of `output_path`, or None if it is missing or corrupt."""
        try:
            fields = json.loads(self._get_record_path(output_path).read_bytes())
            record: OutputRecord = ResumeRecord(**upgrade_output_record(fields))
            return record if set(record.result) == OutputState.__required_keys__ else None
        except OSError, ValueError, KeyError, TypeError:
            return None

    def _write_record(self, output_path: Path, record: OutputRecord) -> None:
        with write_atomically(self._get_record_path(output_path), overwrite=True) as temporary_path:
            temporary_path.write_text(record.encode())

    def _get_record_path(self, output_path: Path) -> Path:
        relative_path = os.fsencode(output_path.relative_to(self.path))
        return self.path / RECORD_DIRECTORY_NAME / hashlib.sha256(relative_path).hexdigest()[:32]


def _is_same_recording(record: OutputRecord, source_path: Path, checksum: str | None) -> bool:
    """Return whether `record` is of the file at `source_path`, or of that file before a move."""
    if checksum is None:
        return False
    if record.recording == str(source_path):
        return True
    return checksum == record.input_checksums["recording"] and not Path(record.recording).exists()
