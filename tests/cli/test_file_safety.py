"""No command overwrites its input, loses an existing file or leaves a partial one."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from streamseg.errors import OutputError
from tests.support.paths import read_tree
from tests.support.processes import assert_refused, run_streamseg


@pytest.mark.parametrize(
    "command_line",
    [
        "segment in/a.wav --out link.csv",
        "segment in --out . --format audacity --config a.txt",
        "segment in/a.wav a/word-00001.wav --clips . --out b.csv",
        "plot in/a.wav --out link.csv",
        "plot in/a.wav --reference in/a.wrd --out in/a.wrd",
        "tune in --out in/a.wrd",
        "tune in --out link.csv",
        "tune in --config a.txt --out a.txt",
    ],
)
def test_input_is_never_overwritten(run_command, command_line):
    Path("a").mkdir()
    shutil.copy("in/a.wav", "a/word-00001.wav")
    os.link("in/a.wav", "link.csv")
    Path("a.txt").write_text("word.threshold = 0.5")
    Path("in/a.wrd").write_text("8000 16000 word")
    original_files = read_tree(".")
    with pytest.raises(OutputError, match="inputs"):
        run_command(f"{command_line} --overwrite")
    assert read_tree(".") == original_files


def test_file_redirected_to_standard_input_is_never_overwritten(workspace):
    with Path("in/a.wav").rename("q.csv").open() as recording:
        result = run_streamseg("segment", "-", "--out=q.csv", "--overwrite", stdin=recording)
    assert_refused(result, "inputs")


class TestExistingOutput:
    @pytest.fixture(autouse=True)
    def output_path(self, workspace):
        Path("out").mkdir()
        path = Path("out/a.TextGrid")
        path.write_text("manual annotation")
        return path

    def test_is_unchanged_without_overwrite(self, run_command, output_path):
        with pytest.raises(OutputError, match=f"{output_path} .*--overwrite"):
            run_command(f"segment in/a.wav --out {output_path}")
        assert list(Path("out").iterdir()) == [output_path]
        assert output_path.read_text() == "manual annotation"

    def test_is_unchanged_if_no_recording_has_a_result(self, run_command, output_path):
        result = run_command(f"segment missing.wav --out {output_path} --overwrite")
        assert result.exit_code == 1
        (error_line,) = result.stderr.splitlines()
        assert "missing.wav" in error_line
        assert list(Path("out").iterdir()) == [output_path]
        assert output_path.read_text() == "manual annotation"

    def test_is_replaced_with_overwrite(self, run_command, output_path):
        assert run_command(f"segment in/a.wav --out {output_path} --overwrite").exit_code == 0
        assert "IntervalTier" in output_path.read_text()

    @pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
    def test_retains_its_mode_when_replaced(self, run_command, output_path, mode):
        output_path.chmod(mode)
        run_command(f"segment in/a.wav --out {output_path} --overwrite")
        assert output_path.stat().st_mode & 0o777 == mode
        assert "word" in output_path.read_text()


# `demo_segmentation` compiles the engine, whose cache could not be written under the size limit.
@pytest.mark.usefixtures("demo_segmentation")
@pytest.mark.parametrize(
    "command_line", ["segment in --out out --clips out", "segment in --out out", "keys out/k"]
)
def test_full_disk_stops_the_command_and_leaves_no_partial_file(run_command, command_line):
    shutil.copy("in/a.wav", "in/b.wav")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, hard_limit))
    try:
        with pytest.raises(OutputError, match=r"^out/.* cannot be written"):
            run_command(command_line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert [path for path in Path("out").rglob("*") if path.is_file()] == []
