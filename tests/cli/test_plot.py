"""The `plot` command."""

from pathlib import Path

import pytest

from streamseg.demo import CLIP
from streamseg.errors import LabelError, SettingsError


def test_only_reference_labels_in_the_range_are_drawn_and_as_plain_text(run_command):
    Path("a.wrd").write_text("16000 24000 $\\oops$\n100000 110000 elsewhere\n")
    result = run_command("plot --reference a.wrd --out a.svg --start=0.5 --end=2", CLIP)
    assert result.exit_code == 0
    svg_text = Path("a.svg").read_text()
    assert "oops" in svg_text
    assert "elsewhere" not in svg_text


def test_range_after_the_end_is_rejected(run_command):
    with pytest.raises(SettingsError, match=r"8\.38 s"):
        run_command("plot --out a.svg --start=99", CLIP)


def test_only_the_requested_tiers_are_drawn(run_command):
    assert run_command("plot in/a.wav --tier=phone -o a.svg").exit_code == 0
    svg_text = Path("a.svg").read_text()
    assert "<!-- phone -->" in svg_text
    assert "<!-- word -->" not in svg_text


def test_rttm_of_another_recording_is_rejected(run_command):
    Path("a.rttm").write_text("SPEAKER b 1 0.5 1.0 <NA> <NA> one <NA> <NA>\n")
    with pytest.raises(LabelError, match=r"file fields \['b'\], expected 'a'"):
        run_command("plot in/a.wav --reference a.rttm")
