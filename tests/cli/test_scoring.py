"""The `evaluate` and `tune` commands."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from streamseg import segment
from streamseg.config import load_config
from streamseg.demo import CLIP
from streamseg.errors import OutputError
from tests.support.processes import parse_json_lines

EVALUATE_COMMAND = "evaluate in --json --tolerance=20 --resume journal"


@pytest.fixture
def labelled_corpus(run_command, sentence_path):
    """Two recordings, labelled with exactly the engine's output."""
    shutil.copy("in/a.wav", "in/b.wav")
    run_command("segment in --out in --format textgrid --tier speech --tier word")
    # A TextGrid would nest the phones in the words, which moves some of them.
    sample_ranges = np.rint(segment(sentence_path).intervals("phone") * 16_000).astype(int)
    for name in ("a", "b"):
        lines = [f"{start} {end} aa\n" for start, end in sample_ranges]
        Path(f"in/{name}.phn").write_text("".join(lines))


@pytest.mark.usefixtures("labelled_corpus")
class TestEvaluate:
    def test_exact_labels_have_an_f1_of_one(self, run_command):
        rows = parse_json_lines(run_command(EVALUATE_COMMAND).stdout)
        scores = [(row["tier"], row["f1"]) for row in rows]
        assert scores == [("speech", 1), ("word", 1), ("phone", 1)]

    def test_only_the_recording_with_edited_labels_is_scored_again(self, run_command):
        first_result = run_command(EVALUATE_COMMAND)
        with Path("in/a.TextGrid").open("a") as textgrid:
            textgrid.write("! checked\n")
        second_result = run_command(EVALUATE_COMMAND)
        assert second_result.stdout == first_result.stdout
        assert "2 scored (1 resumed)" in second_result.stderr

    def test_scores_of_another_preset_are_not_reused(self, run_command):
        run_command(EVALUATE_COMMAND)
        result = run_command("evaluate in --tolerance=20 --resume journal --preset=paper")
        assert "(0 resumed)" in result.stderr
        assert "100.0" not in result.stdout.splitlines()[-1]

    def test_partial_last_line_of_the_journal_is_discarded(self, run_command):
        run_command(EVALUATE_COMMAND)
        journal_text = Path("journal").read_text()
        Path("journal").write_text(journal_text[:-10])
        assert "2 scored (1 resumed)" in run_command(EVALUATE_COMMAND).stderr
        assert Path("journal").read_text() == journal_text


@pytest.mark.parametrize("path", ["in/a.wav", "/dev/zero"])
def test_other_file_is_rejected_as_a_journal(run_command, path):
    with pytest.raises(OutputError, match=f"{path} is not a journal"):
        run_command(f"evaluate in --resume {path}")


def test_tune_recovers_the_threshold_that_produced_the_labels(run_command):
    Path("strict.toml").write_text("phone.threshold = 0.8")
    shutil.copy(CLIP, "a.flac")
    run_command("segment a.flac --config strict.toml --out a.TextGrid")
    assert run_command("tune a.flac --out tuned.toml").exit_code == 0
    assert load_config(Path("tuned.toml")).settings.phone.threshold >= 0.7


def test_tune_rejects_an_output_with_a_trailing_slash(run_command):
    with pytest.raises(OutputError, match=r"run\.2/ is a directory"):
        run_command("tune in --out run.2/")
