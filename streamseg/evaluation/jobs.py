"""The batch jobs of `evaluate` and `tune`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamseg.annotations.readers import find_label_files
from streamseg.batch.discovery import find_recordings
from streamseg.batch.job_settings import list_settings_files
from streamseg.batch.runner import BatchRunner, Reporter
from streamseg.batch.workers import Workers
from streamseg.errors import OutputError
from streamseg.evaluation.evaluator import Evaluator, FileCounts, summarize_counts
from streamseg.evaluation.journal import Journal
from streamseg.evaluation.tuning import ThresholdTuner
from streamseg.files import reject_existing_path, reject_input_overwrite, write_atomically


class EvaluationReport(NamedTuple):
    """The outcome of `evaluate_corpus`.

    Attributes:
        rows: the pooled figures for each tier and tolerance, from `summarize_counts`.
        scored_count: the recordings that have scores, including resumed ones.
        resumed_count: those whose scores came from the journal.
        failure_count: those that could not be scored.
    """

    rows: list[dict[str, object]]
    scored_count: int
    resumed_count: int
    failure_count: int


class TuningReport(NamedTuple):
    """The outcome of `tune_thresholds`.

    Attributes:
        config_text: the tuned settings as TOML; empty if no tier could be tuned.
        failure_count: the recordings that could not be scored.
    """

    config_text: str
    failure_count: int


def evaluate_corpus(
    corpus_paths: Sequence[Path],
    evaluator: Evaluator,
    *,
    workers: Workers,
    reporter: Reporter,
    journal_path: Path | None = None,
) -> EvaluationReport:
    """Score every recording under `corpus_paths` against the labels beside it.

    Args:
        corpus_paths: files and directories.
        evaluator: how each recording is scored.
        workers: where the scoring runs.
        reporter: receives the progress, and the error of each recording that fails.
        journal_path: a file from which scores are reused, and to which new ones are added.

    Raises:
        AudioError: if a directory contains no recordings.
        OutputError: if `journal_path` is not a journal, or the disk is full.
    """
    paths = _find_recording_paths(corpus_paths, workers)
    evaluator = _rebase_evaluator(evaluator, workers)
    journal = Journal(journal_path, evaluator, paths) if journal_path else None
    scores_by_path: dict[Path, FileCounts] = {}
    pending_paths = []
    for path in paths:
        stored_scores = journal.get_scores(path) if journal else None
        if stored_scores:
            scores_by_path[path] = stored_scores
        else:
            pending_paths.append(path)
    runner = BatchRunner(workers, reporter)
    for path, scores in runner.iterate_results(evaluator.score_file, pending_paths):
        scores_by_path[path] = scores
        if journal:
            journal.add_scores(path, scores)
    return EvaluationReport(
        rows=summarize_counts(scores_by_path.values()),
        scored_count=len(scores_by_path),
        resumed_count=len(paths) - len(pending_paths),
        failure_count=runner.failure_count,
    )


def tune_thresholds(
    corpus_paths: Sequence[Path],
    evaluator: Evaluator,
    *,
    workers: Workers,
    reporter: Reporter,
    output: str | None = None,
    overwrite: bool = False,
    config_path: Path | None = None,
) -> TuningReport:
    """Fit each labelled tier's threshold to the recordings under `corpus_paths`.

    Args:
        corpus_paths: files and directories.
        evaluator: how each recording is scored, with the settings to start from.
        workers: where the scoring runs.
        reporter: receives the progress, each failure, and the gain from each tuned value.
        output: a file for the tuned settings, as text because `Path` drops a trailing slash.
        overwrite: whether to replace an existing `output`.
        config_path: the file that the settings came from, which `output` may not overwrite.

    Raises:
        AudioError: if a directory contains no recordings.
        OutputError: if `output` is a directory or an input, exists, or cannot be written.
    """
    paths = _find_recording_paths(corpus_paths, workers)
    evaluator = _rebase_evaluator(evaluator, workers)
    if output:
        settings_paths = list_settings_files(evaluator.settings, config_path)
        _validate_output(output, paths, settings_paths, overwrite=overwrite)
    tuner = ThresholdTuner(evaluator)
    runner = BatchRunner(workers, reporter)
    trials_by_file = [trials for _, trials in runner.iterate_results(tuner.score_candidates, paths)]
    tuned_values = tuner.select_best_settings(trials_by_file)
    for tier, key, value, score_before, score_after in tuned_values:
        reporter.report_message(
            f"{tier}.{key} = {value} scores {100 * score_after:.1f},"
            f" against {100 * score_before:.1f} before"
        )
    config_text = tuner.format_config(tuned_values) if tuned_values else ""
    if config_text and output:
        with write_atomically(Path(output), overwrite=overwrite) as temporary_path:
            temporary_path.write_text(config_text, encoding="utf-8")
    return TuningReport(config_text, runner.failure_count)


def _find_recording_paths(corpus_paths: Sequence[Path], workers: Workers) -> list[Path]:
    return [workers.base_directory / recording.path for recording in find_recordings(corpus_paths)]


def _rebase_evaluator(evaluator: Evaluator, workers: Workers) -> Evaluator:
    return replace(evaluator, settings=workers.rebase_model_path(evaluator.settings))


def _validate_output(
    output: str, recording_paths: list[Path], settings_paths: list[Path], *, overwrite: bool
) -> None:
    """Raise `OutputError` before the tuning if its result could not be written to `output`."""
    output_path = Path(output)
    if output.endswith("/") or output_path.is_dir():
        raise OutputError(f"--out {output} is a directory; give a file")
    if output_path.exists():
        label_paths = [
            label_path
            for recording_path in recording_paths
            if recording_path.exists()
            for label_path in find_label_files(recording_path)
        ]
        reject_input_overwrite([output_path], [*recording_paths, *label_paths, *settings_paths])
    if not overwrite:
        reject_existing_path(output_path)
