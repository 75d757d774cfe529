"""The batch job of `summary`: the pauses and speech rates of each recording or channel."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamseg.annotations.summary import Summary, compute_summary
from streamseg.batch.channels import open_channels, validate_channel_selection
from streamseg.batch.discovery import InputRecording, find_recordings
from streamseg.batch.runner import BatchRunner, Reporter
from streamseg.batch.signals import PipeSignalHandler
from streamseg.batch.workers import Workers
from streamseg.events import Tier
from streamseg.model.loading import load_model
from streamseg.offline import SegmentationRun
from streamseg.settings import Settings
from streamseg.sources.options import DEFAULT_SOURCE_OPTIONS, SourceOptions


class SummaryResult(NamedTuple):
    """The summary of one channel of a recording.

    Attributes:
        stream_name: identifies the recording.
        channel: from 1; None is the downmix.
        summary: the figures.
        incomplete_reason: why the recording ended early; None if it is complete.
    """

    stream_name: str
    channel: int | None
    summary: Summary
    incomplete_reason: str | None


class SummaryReport(NamedTuple):
    """The results of a batch, and the number of recordings that failed or were not reached."""

    results: list[SummaryResult]
    missing_count: int

    @property
    def incomplete_reasons(self) -> list[str]:
        """Why recordings ended early, without the repetition for each channel."""
        reasons = (result.incomplete_reason for result in self.results)
        return list(dict.fromkeys(reason for reason in reasons if reason))


@dataclass(frozen=True, kw_only=True)
class SummaryJob:
    """How each recording of a batch is summarized. It is pickled to the workers.

    Attributes:
        settings: the engine's settings.
        min_pause_seconds: a shorter gap between words counts as speech.
        source_options: how each recording is decoded.
        each_channel: whether each channel is summarized separately.

    Raises:
        SettingsError: if `each_channel` conflicts with `source_options`.
    """

    settings: Settings
    min_pause_seconds: float
    source_options: SourceOptions = DEFAULT_SOURCE_OPTIONS
    each_channel: bool = False

    def __post_init__(self) -> None:
        validate_channel_selection(self.source_options, each_channel=self.each_channel)

    def summarize_recording(
        self, recording: InputRecording, *, stop_event: threading.Event | None = None
    ) -> list[SummaryResult]:
        """Return one result, or one for each channel. Setting `stop_event` ends the input.

        Raises:
            AudioError: if the recording cannot be decoded.
        """
        has_syllables = load_model(self.settings).manifest.has_syllables
        tiers: list[Tier] = ["word", "syllable"] if has_syllables else ["word"]
        channels = open_channels(
            recording.path,
            self.source_options,
            each_channel=self.each_channel,
            stop_event=stop_event,
        )
        results = []
        for channel, audio in channels:
            segmentation = SegmentationRun(audio, self.settings, tiers).collect_result()
            syllable_count = len(segmentation.intervals("syllable")) if has_syllables else None
            summary = compute_summary(
                segmentation.duration,
                segmentation.intervals("word"),
                syllable_count,
                min_pause_seconds=self.min_pause_seconds,
            )
            results.append(
                SummaryResult(recording.stream_name, channel, summary, segmentation.incomplete)
            )
        return results


def summarize_recordings(
    input_paths: Sequence[Path], job: SummaryJob, *, process_count: int, reporter: Reporter
) -> SummaryReport:
    """Summarize every recording under `input_paths`.

    Args:
        input_paths: files, directories and pipes. A signal ends a pipe and keeps its results.
        job: how each recording is summarized.
        process_count: as in `Workers`. It is 1 if an input is a pipe, which workers cannot read.
        reporter: receives the progress, and the error of each recording that fails.

    Raises:
        AudioError: if a directory contains no recordings.
    """
    recordings = find_recordings(input_paths)
    with PipeSignalHandler(input_paths) as signal_handler:
        runner = BatchRunner(Workers(1 if signal_handler.has_pipe else process_count), reporter)
        outcomes = runner.iterate_results(
            signal_handler.wrap_job(job.summarize_recording),
            recordings,
            stop_event=signal_handler.stop_event,
        )
        results_by_recording = [results for _, results in outcomes]
    return SummaryReport(
        results=[result for results in results_by_recording for result in results],
        missing_count=len(recordings) - len(results_by_recording),
    )
