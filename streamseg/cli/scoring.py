"""`evaluate` and `tune`, which score the engine against reference labels."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr

#: The table's heading for each JSON key that it shows.
COLUMN_HEADINGS = {
    "tier": "tier",
    "tolerance_ms": "ms",
    "reference": "ref",
    "found": "found",
    "precision": "precision",
    "recall": "recall (HR)",
    "f1": "F1",
    "over_segmentation": "OS",
    "over_segmentation_variance": "var(OS)",
    "r_value": "R-value",
}


def evaluate_engine(
    corpus: options.CorpusPaths,
    tolerances_ms: Annotated[
        list[int] | None,
        Option(
            "--tolerance",
            min=1,
            metavar="MS",
            help="The maximum error of a hit; by default 20, 30, 40 and 50. Repeatable.",
        ),
    ] = None,
    as_json: options.Json = False,
    journal_path: Annotated[
        Path | None,
        Option(
            "--resume",
            metavar="JOURNAL",
            help="Store each recording's scores in this file, and reuse those that it has.",
        ),
    ] = None,
    speech_tier: options.SpeechTierName = None,
    word_tier: options.WordTierName = None,
    syllable_tier: options.SyllableTierName = None,
    phone_tier: options.PhoneTierName = None,
    process_count: options.ProcessCount = 1,
    dask_address: options.DaskAddress = None,
    channel: options.Channel = None,
    track: options.Track = None,
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Score the live engine against TextGrid, TIMIT or RTTM labels."""
    from streamseg.batch.job_settings import load_validated_config
    from streamseg.batch.workers import Workers
    from streamseg.cli.progress import ConsoleReporter
    from streamseg.evaluation.evaluator import DEFAULT_TOLERANCES_MS, Evaluator
    from streamseg.evaluation.jobs import evaluate_corpus

    config = load_validated_config(config_path, preset=preset, model_directory=model_directory)
    evaluator = Evaluator(
        settings=config.settings,
        tolerances=tuple(tolerances_ms or DEFAULT_TOLERANCES_MS),
        channel=channel,
        track=track,
        tier_names=options.build_tier_names(
            speech=speech_tier, word=word_tier, syllable=syllable_tier, phone=phone_tier
        ),
    )
    report = evaluate_corpus(
        corpus,
        evaluator,
        workers=Workers(process_count, dask_address),
        reporter=ConsoleReporter("Scoring"),
        journal_path=journal_path,
    )
    _print_scores(report.rows, as_json=as_json)
    if report.scored_count + report.failure_count > 1:
        print_to_stderr(
            f"{report.scored_count} scored ({report.resumed_count} resumed),"
            f" {report.failure_count} failed"
        )
    raise typer.Exit(1 if report.failure_count else 0)


def tune_engine(
    corpus: options.CorpusPaths,
    output: Annotated[
        str | None,
        Option("--out", metavar="FILE", help="The TOML file to write; by default stdout."),
    ] = None,
    overwrite: options.Overwrite = False,
    speech_tier: options.SpeechTierName = None,
    word_tier: options.WordTierName = None,
    syllable_tier: options.SyllableTierName = None,
    phone_tier: options.PhoneTierName = None,
    process_count: options.ProcessCount = 1,
    dask_address: options.DaskAddress = None,
    channel: options.Channel = None,
    track: options.Track = None,
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Fit the thresholds to labelled recordings, and write them as a file for --config."""
    from streamseg.batch.job_settings import load_validated_config
    from streamseg.batch.workers import Workers
    from streamseg.cli.progress import ConsoleReporter
    from streamseg.evaluation.evaluator import Evaluator
    from streamseg.evaluation.jobs import tune_thresholds

    config = load_validated_config(config_path, preset=preset, model_directory=model_directory)
    evaluator = Evaluator(
        settings=config.settings,
        channel=channel,
        track=track,
        tier_names=options.build_tier_names(
            speech=speech_tier, word=word_tier, syllable=syllable_tier, phone=phone_tier
        ),
    )
    report = tune_thresholds(
        corpus,
        evaluator,
        workers=Workers(process_count, dask_address),
        reporter=ConsoleReporter("Tuning"),
        output=output,
        overwrite=overwrite,
        config_path=config_path,
    )
    if not output:
        print(report.config_text, end="")
    raise typer.Exit(1 if report.failure_count else 0)


def _print_scores(rows: list[dict[str, object]], *, as_json: bool) -> None:
    from streamseg.display.tables import print_table

    if as_json:
        for row in rows:
            print(json.dumps(row))
    elif rows:
        cells = ([_format_cell(key, row.get(key)) for key in COLUMN_HEADINGS] for row in rows)
        print_table(COLUMN_HEADINGS.values(), cells)


def _format_cell(key: str, value: object) -> str:
    """Format a ratio as a percentage, and a variance as it is."""
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if key.endswith("variance") else f"{100 * value:.1f}"
