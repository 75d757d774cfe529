"""Batches of recordings: in this process, in a process pool and on a Dask cluster."""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamseg.cli.app import app
from streamseg.demo import CLIP
from streamseg.model.loading import BUNDLED_DIRECTORY
from tests.support.processes import parse_json_lines, run_streamseg


@pytest.fixture(scope="class")
def corpus_root(tmp_path_factory, sentence_path):
    """A directory whose `in` has two recordings, one nested, a transcript and a hidden file."""
    root = tmp_path_factory.mktemp("batch")
    (root / "in/deep").mkdir(parents=True)
    shutil.copy(sentence_path, root / "in/a.wav")
    shutil.copy(sentence_path, root / "in/deep/b.WAV")
    (root / "in/notes.txt").write_text("not audio")
    (root / "in/._a.wav").write_text("left by a file manager")
    return root


@pytest.fixture(scope="class")
def pool_runs(corpus_root):
    """Observations of a parallel batch with a corrupt recording, and its resumption once fixed."""
    observed = SimpleNamespace()
    (corpus_root / "in/corrupt.mp3").write_text("not audio")
    shutil.copy(CLIP, corpus_root / "in/a.flac")
    arguments = ["segment", "in", "--out=out", "--format=csv"]
    observed.first_result = run_streamseg(*arguments, "--jobs=2", cwd=corpus_root)
    observed.output_paths = sorted(
        str(path.relative_to(corpus_root)) for path in corpus_root.glob("out/**/*.csv")
    )
    shutil.copy(CLIP, corpus_root / "in/corrupt.mp3")
    observed.resumed_result = run_streamseg(*arguments, "--resume", cwd=corpus_root)
    return observed


class TestProcessPool:
    def test_failure_is_reported(self, pool_runs):
        assert pool_runs.first_result.returncode == 1
        assert "corrupt.mp3" in pool_runs.first_result.stderr

    def test_other_recordings_are_written(self, pool_runs):
        assert pool_runs.output_paths == ["out/a.csv", "out/a.flac.csv", "out/deep/b.csv"]

    def test_only_the_failed_recording_is_resumed(self, pool_runs):
        assert pool_runs.resumed_result.returncode == 0
        assert "1 segmented" in pool_runs.resumed_result.stderr
        assert "3 skipped" in pool_runs.resumed_result.stderr


@pytest.fixture(scope="class")
def dask_runs(corpus_root):
    """Observations of `segment` and `evaluate`, with relative paths, on a Dask cluster."""
    from distributed import LocalCluster

    with chdir(corpus_root):
        app(["segment", "in", "--out=in", "--format=textgrid"], standalone_mode=False)
    shutil.copytree(BUNDLED_DIRECTORY / "default", corpus_root / "model")
    # The worker inherits a working directory in which the relative paths do not exist.
    with (
        chdir(corpus_root / "in/deep"),
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        arguments = ["in", "--model=model", "--dask", cluster.scheduler_address]
        return SimpleNamespace(
            segment_result=run_streamseg(
                "segment", *arguments, "--out=out", "--clips=clips", cwd=corpus_root
            ),
            has_run_by_worker=cluster.get_client().run(lambda: "streamseg.offline" in sys.modules),
            evaluate_result=run_streamseg("evaluate", *arguments, cwd=corpus_root),
        )


class TestDaskCluster:
    def test_segment_runs_on_the_worker(self, dask_runs):
        assert dask_runs.segment_result.returncode == 0
        assert list(dask_runs.has_run_by_worker.values()) == [True]

    def test_evaluate_scores_every_recording(self, dask_runs):
        assert "2 scored" in dask_runs.evaluate_result.stderr

    def test_clips_are_written_relative_to_the_command(self, dask_runs, corpus_root):
        assert (corpus_root / "clips/a/word-00001.wav").exists()

    def test_annotations_match_a_process_pool(self, dask_runs, corpus_root):
        output_paths = [corpus_root / "out/a.jsonl", corpus_root / "out/deep/b.jsonl"]
        dask_output = "".join(path.read_text() for path in output_paths)
        assert len(parse_json_lines(dask_output)) > 20
        assert dask_output == run_streamseg("segment", "in", "--jobs=2", cwd=corpus_root).stdout


def test_trailing_slash_selects_a_directory(run_command):
    run_command("segment in/a.wav --out run.1/")
    assert Path("run.1/a.jsonl").is_file()


def test_abandoned_temporary_file_is_removed(run_command):
    abandoned_path = Path("out/.draft-0123456789ab.jsonl")
    abandoned_path.parent.mkdir()
    abandoned_path.touch()
    run_command("segment in --out out")
    assert not abandoned_path.exists()


def test_jobs_do_not_import_typer():
    modules = [
        "batch.segmentation",
        "batch.summaries",
        "client.forwarding",
        "client.health",
        "daemon.relay",
        "daemon.warmup",
        "daemon.supervisor",
        "evaluation.jobs",
        "protocol.key_generation",
    ]
    imports = "".join(f"import streamseg.{module}\n" for module in modules)
    code = f"{imports}import sys\nprint(*sys.modules)"
    assert "typer" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
