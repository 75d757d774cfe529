"""Scoring a recording against the label file beside it."""

import soundfile

from streamseg import preset_settings
from streamseg.evaluation.evaluator import Evaluator, Measure
from tests.annotations.helpers import write_to_string


def test_explicitly_named_syllable_tier_is_scored(tmp_path, demo_samples, all_tier_segmentation):
    soundfile.write(tmp_path / "a.wav", demo_samples, 16_000)
    textgrid = write_to_string("textgrid", all_tier_segmentation.boundaries, 8.38)
    (tmp_path / "a.TextGrid").write_text(textgrid)
    evaluator = Evaluator(preset_settings(), (50,), tier_names={"syllable": "syllable"})
    assert evaluator.score_file(tmp_path / "a.wav")[Measure("syllable", 50)].f1 > 0.9
