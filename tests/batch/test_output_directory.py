"""What `segment --resume` skips, recomputes and leaves unchanged."""

import os
import shutil
from pathlib import Path

import pytest
import soundfile

from tests.support.paths import read_tree


class TestAnotherRecordingWithTheSameName:
    @pytest.fixture(autouse=True)
    def first_run(self, run_command):
        shutil.copytree("in", "other")
        run_command("segment in --out out --resume")

    def test_is_reported_and_not_skipped(self, run_command):
        original_outputs = read_tree("out")
        result = run_command("segment other --out out --resume")
        assert result.exit_code == 1
        assert f"made from {Path.cwd()}/in/a.wav" in result.stderr
        assert read_tree("out") == original_outputs

    def test_replaces_the_output_with_overwrite(self, run_command):
        assert run_command("segment other --out out --resume --overwrite").exit_code == 0
        assert "other/a.wav" in Path("out/a.jsonl").read_text()


class TestEditedOutputOfAMovedRecording:
    @pytest.fixture(autouse=True)
    def first_run(self, run_command):
        run_command("segment in --out out")
        Path("out/a.jsonl").write_text("corrected")
        Path("in").rename("moved")

    def test_is_skipped(self, run_command):
        assert "1 skipped" in run_command("segment moved --out out --resume").stderr
        assert Path("out/a.jsonl").read_text() == "corrected"

    def test_is_not_replaced_when_the_settings_change(self, run_command):
        assert run_command("segment moved --out out --resume --preset low-latency").exit_code == 1
        assert Path("out/a.jsonl").read_text() == "corrected"


class TestEditedClips:
    @pytest.fixture
    def original_clips(self, run_command):
        run_command("segment in --out out --clips c")
        clips = read_tree("c")
        for name in ("word-00002.wav", "word-00099.wav"):
            Path("c/a", name).write_text("edited")
        Path("out/a.jsonl").unlink()
        return clips

    def test_are_reported_and_unchanged(self, run_command, original_clips):
        edited_clips = read_tree("c")
        result = run_command("segment in --out out --clips c --resume")
        assert result.exit_code == 1
        assert "word-00002.wav already exists" in result.stderr
        assert read_tree("c") == edited_clips

    def test_are_replaced_or_removed_with_overwrite(self, run_command, original_clips):
        assert run_command("segment in --out out --clips c --resume --overwrite").exit_code == 0
        assert read_tree("c") == original_clips


@pytest.mark.parametrize("option", ["--preset low-latency", "--channel 1", "--clips c"])
def test_changed_option_recomputes_the_output(run_command, option):
    run_command("segment in --out out --resume")
    assert "1 segmented" in run_command(f"segment in --out out --resume {option}").stderr
    run_command(f"segment in --out expected --overwrite {option}")
    assert Path("out/a.jsonl").read_text() == Path("expected/a.jsonl").read_text()


def test_changed_content_with_the_same_size_and_time_is_detected(run_command, demo_samples):
    run_command("segment in --out out")
    original_outputs = read_tree("out")
    original_status = Path("in/a.wav").stat()
    soundfile.write("in/a.wav", demo_samples[4000:48_000], 16_000)
    os.utime("in/a.wav", ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert run_command("segment in --out out --resume").exit_code == 0
    assert read_tree("out") != original_outputs


def test_truncated_recording_is_retried_until_it_is_repaired(run_command, sentence_path):
    command_line = "segment in --out out --clips out --resume"
    os.truncate("in/a.wav", 50_000)
    assert [run_command(command_line).exit_code for _ in range(2)] == [1, 1]
    shutil.copy(sentence_path, "in/a.wav")
    assert run_command(command_line).exit_code == 0
    resumed_outputs = read_tree("out")
    shutil.rmtree("out")
    run_command(command_line)
    assert resumed_outputs == read_tree("out")


def test_outputs_without_a_record_are_completed(run_command):
    run_command("segment in --out out --clips out")
    original_outputs = read_tree("out")
    shutil.rmtree("out/.streamseg")
    Path("out/a/word-00002.wav").unlink()
    assert run_command("segment in --out out --clips out --resume").exit_code == 0
    assert read_tree("out") == original_outputs


@pytest.mark.parametrize(
    ("old_text", "new_text"), [("{", ""), ('"recording"', '"x"'), ('"is_complete"', '"x"')]
)
def test_corrupt_record_counts_as_missing(run_command, old_text, new_text):
    run_command("segment in --out out")
    (record_path,) = Path("out/.streamseg").iterdir()
    record_path.write_text(record_path.read_text().replace(old_text, new_text))
    result = run_command("segment in --out out --resume")
    assert result.exit_code == 0
    assert "1 segmented" in result.stderr


def test_recording_whose_name_is_not_utf8_is_skipped(run_command):
    Path("in/a.wav").rename(os.fsdecode(b"in/\xff.wav"))
    run_command("segment in --out out")
    assert "1 skipped" in run_command("segment in --out out --resume").stderr


@pytest.mark.parametrize(("first_name", "second_name"), [("a.wav", "a.flac"), ("a.flac", "a.wav")])
def test_new_recording_with_the_same_stem_renames_no_output(
    run_command, sentence_path, first_name, second_name
):
    Path("in/a.wav").unlink()
    for name in (first_name, second_name):
        soundfile.write(f"in/{name}", *soundfile.read(sentence_path))
        assert run_command("segment in --out out --resume").exit_code == 0
    output_names = sorted(path.name for path in read_tree("out"))
    assert output_names == sorted(["a.jsonl", f"{second_name}.jsonl"])
    assert first_name in Path("out/a.jsonl").read_text()
