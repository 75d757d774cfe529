"""The batch job of `segment`: it exports many recordings to a directory, a file or stdout."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TextIO

from streamseg.batch.destination import Destination
from streamseg.batch.discovery import (
    RECORDING_SUFFIXES,
    InputRecording,
    expand_stdin_path,
    find_recordings,
)
from streamseg.batch.export import ExportJob, ExportResult
from streamseg.batch.job_settings import list_settings_files
from streamseg.batch.output_directory import RECORD_DIRECTORY_NAME, OutputDirectory
from streamseg.batch.runner import BatchRunner, Reporter
from streamseg.batch.signals import PipeSignalHandler
from streamseg.batch.workers import Workers
from streamseg.errors import OutputError
from streamseg.files import (
    reject_input_overwrite,
    remove_abandoned_temporary_files,
    translate_disk_full,
    write_atomically,
)


@dataclass
class SegmentationReport:
    """The totals of a batch.

    Attributes:
        recording_count: the recordings found, including those not reached after a signal.
        segmented_count: those segmented, completely or not.
        incomplete_count: those segmented that ended early.
        skipped_count: those whose earlier outputs were reused.
        failure_count: those with no result.
        duration_seconds: of the audio segmented.
    """

    recording_count: int
    segmented_count: int = 0
    incomplete_count: int = 0
    skipped_count: int = 0
    failure_count: int = 0
    duration_seconds: float = 0.0

    @property
    def is_successful(self) -> bool:
        """Whether every recording has complete outputs."""
        result_count = self.segmented_count + self.skipped_count
        return result_count == self.recording_count and not self.incomplete_count

    def add_result(self, result: ExportResult) -> None:
        """Count one recording's result."""
        if result.is_skipped:
            self.skipped_count += 1
        else:
            self.segmented_count += 1
        if result.incomplete_reason is not None:
            self.incomplete_count += 1
        self.duration_seconds += result.duration_seconds


def segment_recordings(
    input_paths: Sequence[Path],
    job: ExportJob,
    destination: Destination,
    *,
    workers: Workers,
    reporter: Reporter,
    config_path: Path | None = None,
) -> SegmentationReport:
    """Segment every recording under `input_paths`, and write the results to `destination`.

    An output file is written only if at least one recording has a result.

    Args:
        input_paths: files, directories and pipes. A signal ends a pipe and keeps its results.
        job: how each recording is exported.
        destination: from `choose_destination`.
        workers: where the job runs. Ignored if an input is a pipe, which workers cannot read.
        reporter: receives the progress, and a message for each failed or incomplete recording.
        config_path: the file that the settings came from, which no output may overwrite.

    Raises:
        AudioError: if a directory contains no recordings.
        OutputError: if an output is one of the inputs, the output file cannot be written, or the
            disk is full.
    """
    signal_handler = PipeSignalHandler(input_paths)
    if signal_handler.has_pipe:
        workers = Workers()
    job = replace(
        job,
        settings=workers.rebase_model_path(job.settings),
        clip_directory=workers.rebase_path(job.clip_directory),
        base_directory=workers.base_directory,
    )
    directory_path = workers.rebase_path(destination.directory)
    directory = OutputDirectory(directory_path, job) if directory_path else None
    recordings = find_recordings(
        input_paths,
        clip_directory=job.clip_directory,
        find_owner=directory.find_owner if directory else None,
    )
    batch = _SegmentationBatch(job, recordings, destination.file, directory, signal_handler)
    batch.validate_output_paths(list_settings_files(job.settings, config_path))
    try:
        with signal_handler:
            return batch.run(workers, reporter)
    finally:
        # A run that stops early kills its workers, which cannot remove their temporary files.
        remove_abandoned_temporary_files(batch.list_written_directories())


class _DiscardOutputError(Exception):
    """Leaves the block of `write_atomically` without replacing the target."""


@dataclass(frozen=True)
class _SegmentationBatch:
    """The recordings of one run, with paths that are valid on the workers."""

    job: ExportJob
    recordings: list[InputRecording]
    output_file: Path | None
    output_directory: OutputDirectory | None
    signal_handler: PipeSignalHandler

    def validate_output_paths(self, settings_paths: list[Path]) -> None:
        """Raise `OutputError` if an output would overwrite a recording or a settings file."""
        output_paths = [
            clip_path
            for recording in self.recordings
            for clip_path in self.job.list_existing_clips(recording)
        ]
        if self.output_directory:
            names = (recording.name for recording in self.recordings)
            output_paths += map(self.output_directory.get_output_path, names)
        else:
            output_paths.append(self.output_file or Path("/dev/stdout"))
        recording_paths = [expand_stdin_path(recording.path) for recording in self.recordings]
        reject_input_overwrite(output_paths, recording_paths + settings_paths)
        # The file that feeds a pipe cannot be identified, so any recording is protected.
        file = self.output_file
        if file and file.exists() and file.suffix.lower() in RECORDING_SUFFIXES:
            raise OutputError(
                f"--out {file} has the extension of a recording and was not overwritten;"
                " choose another path"
            )

    def list_written_directories(self) -> list[Path]:
        """Return every directory in which this batch can create temporary files."""
        names = [recording.name for recording in self.recordings]
        directories = []
        if self.job.clip_directory:
            directories += [self.job.clip_directory / name for name in names]
        if self.output_directory:
            directories.append(self.output_directory.path / RECORD_DIRECTORY_NAME)
            directories += [self.output_directory.path / name.parent for name in names]
        if self.output_file:
            directories.append(self.output_file.parent)
        return directories

    def run(self, workers: Workers, reporter: Reporter) -> SegmentationReport:
        """Export the recordings, and return the totals."""
        report = SegmentationReport(len(self.recordings))
        runner = BatchRunner(workers, reporter)
        with suppress(_DiscardOutputError), self._open_output() as output:
            if self.output_directory is None:
                output.write(self.job.output_format.header)
            outcomes = runner.iterate_results(
                self._select_export_function(output, workers),
                self.recordings,
                stop_event=self.signal_handler.stop_event,
            )
            with closing(outcomes):
                for _, result in outcomes:
                    output.write(result.text)
                    report.add_result(result)
                    if result.incomplete_reason:
                        reporter.report_message(result.incomplete_reason)
            if self.output_file and not report.segmented_count:
                # An output with no results must not replace an existing file.
                raise _DiscardOutputError
        report.failure_count = runner.failure_count
        return report

    def _select_export_function(
        self, output: TextIO, workers: Workers
    ) -> Callable[[InputRecording], ExportResult]:
        if self.output_directory:
            return self.signal_handler.wrap_job(self.output_directory.export_recording)
        if workers.is_parallel(len(self.recordings)):
            # Other processes cannot share `output`, so they return their text.
            return self.job.export_to_text
        return self.signal_handler.wrap_job(partial(self.job.export_to_stream, output))

    @contextmanager
    def _open_output(self) -> Iterator[TextIO]:
        if self.output_file:
            with (
                write_atomically(self.output_file, overwrite=self.job.overwrite) as temporary_path,
                temporary_path.open("w", encoding="utf-8") as output,
            ):
                yield output
            return
        # Python would retry a failed write to `sys.stdout` itself on exit, with a traceback.
        with (
            translate_disk_full("standard output"),
            open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as output,
        ):
            yield output
