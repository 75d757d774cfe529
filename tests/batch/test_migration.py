"""Resuming from the data that release 0.2.0 wrote; see the README beside that data."""

import shutil
from pathlib import Path

import pytest

from streamseg.demo import CLIP
from tests.support.paths import REPOSITORY_ROOT, read_tree

SEGMENT_COMMAND = "segment in --out labels --resume --tier speech"
CLIPS_COMMAND = (
    "segment in --out labels-with-clips --resume --tier speech --clips clips --format csv"
    " --labels ipa --channel 1 --track 1 --rate 16000 --preset low-latency"
)
EVALUATE_COMMAND = "evaluate in --resume scores.journal --json"


@pytest.fixture(autouse=True)
def release_data(workspace):
    shutil.copytree(REPOSITORY_ROOT / "tests/data/release-0.2.0", workspace, dirs_exist_ok=True)
    Path("in/a.wav").unlink()
    shutil.copy(CLIP, "in/demo.flac")
    for record_path in Path().glob("*/.streamseg/*"):
        record_path.write_text(record_path.read_text().replace("{root}", str(Path.cwd())))


def count_journal_lines():
    return len(Path("scores.journal").read_text().splitlines())


def test_finished_recording_is_skipped(run_command):
    assert "1 skipped" in run_command(SEGMENT_COMMAND).stderr


def test_finished_recording_with_clips_is_skipped(run_command):
    Path("clips/demo").mkdir(parents=True)
    for name in ("speech-00001.wav", "speech-00002.wav", "speech-00003.wav"):
        Path("clips/demo", name).touch()
    assert "1 skipped" in run_command(CLIPS_COMMAND).stderr


def test_missing_clips_are_written_with_identical_labels(run_command):
    original_outputs = read_tree("labels-with-clips")
    assert "1 segmented" in run_command(CLIPS_COMMAND).stderr
    assert len(read_tree("clips")) == 3
    assert read_tree("labels-with-clips") == original_outputs


@pytest.mark.parametrize(
    "option", ["--preset low-latency", "--tier word", "--channel 1", "--labels ipa", "--clips c"]
)
def test_changed_option_recomputes_the_output(run_command, option):
    result = run_command(f"{SEGMENT_COMMAND} {option}")
    assert result.exit_code == 0
    assert "1 segmented" in result.stderr


def test_edited_output_is_not_replaced(run_command):
    Path("labels/demo.jsonl").write_text("corrected")
    assert run_command(f"{SEGMENT_COMMAND} --tier word").exit_code == 1
    assert Path("labels/demo.jsonl").read_text() == "corrected"


def test_version_with_other_results_recomputes_the_output(run_command, monkeypatch):
    monkeypatch.setattr("streamseg.batch.resume.version", lambda _package: "99.0.0")
    assert "1 segmented" in run_command(SEGMENT_COMMAND).stderr


def test_journal_scores_are_reused(run_command):
    line_count = count_journal_lines()
    assert run_command(EVALUATE_COMMAND).stdout == Path("scores.jsonl").read_text()
    assert count_journal_lines() == line_count


def test_journal_scores_with_options_are_reused(run_command):
    line_count = count_journal_lines()
    options = "--tolerance 25 --channel 1 --track 1 --word-tier words --preset paper"
    assert run_command(f"{EVALUATE_COMMAND} {options}").exit_code == 0
    assert count_journal_lines() == line_count


@pytest.mark.parametrize("option", ["--preset low-latency", "--tolerance 25", "--channel 1"])
def test_changed_option_adds_one_reusable_journal_entry(run_command, option):
    line_count = count_journal_lines()
    for _ in range(2):
        assert run_command(f"{EVALUATE_COMMAND} {option}").exit_code == 0
        assert count_journal_lines() == line_count + 1


def test_changed_labels_are_scored_again(run_command):
    Path("in/demo.wrd").write_text("8000 24000 one\n")
    assert run_command(EVALUATE_COMMAND).stdout != Path("scores.jsonl").read_text()
