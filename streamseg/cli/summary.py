"""`summary`, which prints the pauses and speech rates of recordings."""

import csv
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.sources.options import SourceOptions
from streamseg.text import escape_spreadsheet_path

if TYPE_CHECKING:
    from streamseg.batch.summaries import SummaryResult


def summarize_files(
    audio: options.AudioPaths,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    min_pause_seconds: Annotated[
        float,
        Option(
            "--shortest-pause",
            min=0,
            max=60,
            metavar="SECONDS",
            help="The minimum pause; a shorter gap between words counts as speech.",
        ),
    ] = 0.25,
    process_count: options.ProcessCount = 1,
    channel: options.Channel = None,
    each_channel: options.EachChannel = False,
    track: options.Track = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Report each recording's speaking time, pauses, and words and syllables per second."""
    from streamseg.batch.job_settings import load_validated_config
    from streamseg.batch.summaries import SummaryJob, summarize_recordings
    from streamseg.cli.progress import ConsoleReporter

    config = load_validated_config(config_path, preset=preset, model_directory=model_directory)
    job = SummaryJob(
        settings=config.settings,
        min_pause_seconds=min_pause_seconds,
        source_options=SourceOptions(
            channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
        ),
        each_channel=each_channel,
    )
    report = summarize_recordings(
        audio, job, process_count=process_count, reporter=ConsoleReporter("Summarizing")
    )
    _print_results(report.results, as_csv=as_csv)
    for reason in report.incomplete_reasons:
        print_to_stderr(reason)
    raise typer.Exit(1 if report.missing_count or report.incomplete_reasons else 0)


def _print_results(results: list[SummaryResult], *, as_csv: bool) -> None:
    from streamseg.annotations.summary import Summary
    from streamseg.display.tables import print_table

    header = ["recording", "channel", *Summary._fields]
    if as_csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(header)
        for result in results:
            writer.writerow(_format_row(escape_spreadsheet_path(result.stream_name), result))
    elif len(results) == 1:
        # A single result is transposed, to one figure per line.
        stream_name, _, summary, _ = results[0]
        rows = zip(Summary._fields, map(_format_figure, summary), strict=True)
        print_table(["recording", stream_name], rows)
    elif results:
        print_table(header, (_format_row(result.stream_name, result) for result in results))


def _format_row(recording_name: str, result: SummaryResult) -> list[str]:
    return [recording_name, *map(_format_figure, (result.channel, *result.summary))]


def _format_figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)
