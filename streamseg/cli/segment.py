"""`segment`, which writes the boundaries of recordings to annotation files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.sources.options import SourceOptions

if TYPE_CHECKING:
    from streamseg.batch.segmentation import SegmentationReport


def segment_files(
    audio: options.AudioPaths,
    format_name: Annotated[
        Literal["jsonl", "textgrid", "audacity", "csv", "rhubarb"] | None,
        Option(
            "--format",
            case_sensitive=False,
            help="The output format; by default that of the extension of --out, or jsonl.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "--out",
            "-o",
            metavar="PATH",
            help="A .jsonl, .csv, .txt, .tsv or .TextGrid file, or a directory; by default stdout.",
        ),
    ] = None,
    clip_directory: Annotated[
        Path | None,
        Option("--clips", metavar="DIRECTORY", help="Also save each unit here as a WAV file."),
    ] = None,
    clip_tier: Annotated[
        options.TierChoice | None,
        Option("--clip-tier", help="The tier to save as clips; by default word, if computed."),
    ] = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Skip the recordings that an earlier run finished in --out.")
    ] = False,
    process_count: options.ProcessCount = 1,
    dask_address: options.DaskAddress = None,
    channel: options.Channel = None,
    each_channel: options.EachChannel = False,
    track: options.Track = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    tiers: options.Tiers = None,
    label_alphabet: options.LabelAlphabet = "arpabet",
    mark_doubtful: Annotated[
        bool, Option("--doubtful", help="Add a TextGrid tier that marks low-score boundaries.")
    ] = False,
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Find the boundaries in files and directories."""
    from streamseg.batch.destination import choose_destination, has_several_inputs
    from streamseg.batch.export import ExportJob
    from streamseg.batch.job_settings import load_validated_config
    from streamseg.batch.segmentation import segment_recordings
    from streamseg.batch.workers import Workers
    from streamseg.cli.progress import ConsoleReporter

    destination = choose_destination(audio, output, format_name, resume=resume)
    config = load_validated_config(
        config_path, preset=preset, model_directory=model_directory, tiers=tiers
    )
    job = ExportJob(
        settings=config.settings,
        output_format=destination.output_format,
        tiers=config.tiers,
        source_options=SourceOptions(
            channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
        ),
        each_channel=each_channel,
        label_alphabet=label_alphabet,
        mark_doubtful=mark_doubtful,
        clip_directory=clip_directory,
        requested_clip_tier=clip_tier,
        overwrite=overwrite,
        resume=resume,
    )
    report = segment_recordings(
        audio,
        job,
        destination,
        workers=Workers(process_count, dask_address),
        reporter=ConsoleReporter("Segmenting"),
        config_path=config_path,
    )
    is_output_discarded = destination.file and not report.segmented_count
    if (has_several_inputs(audio) or report.skipped_count) and not is_output_discarded:
        _print_totals(report)
    raise typer.Exit(0 if report.is_successful else 1)


def _print_totals(report: SegmentationReport) -> None:
    print_to_stderr(
        f"{report.segmented_count} segmented ({report.duration_seconds / 60:.1f} min of audio),"
        f" {report.incomplete_count} incomplete, {report.failure_count} failed,"
        f" {report.skipped_count} skipped"
    )
