"""The config file that tuning produces."""

import tomllib

from streamseg import preset_settings
from streamseg.evaluation.evaluator import Evaluator
from streamseg.evaluation.tuning import ThresholdTuner, TunedSetting


def format_and_parse_config(settings, tuned_settings):
    return tomllib.loads(ThresholdTuner(Evaluator(settings)).format_config(tuned_settings))


def test_config_has_only_tuned_values_and_differences_from_the_preset():
    settings = preset_settings("low-latency", {"word": {"voting": "hard", "threshold": 0.3}})
    tuned = TunedSetting("word", "threshold", 0.6, before=0.7, after=0.8)
    assert format_and_parse_config(settings, [tuned]) == {
        "preset": "low-latency",
        "word": {"voting": "hard", "threshold": 0.6},
    }


def test_config_has_absolute_model_and_encoder_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {"model": 'modèle "2"', "accurate": {"encoder": "encoder"}}
    assert format_and_parse_config(preset_settings("accurate", overrides), []) == {
        "preset": "accurate",
        "model": str(tmp_path / 'modèle "2"'),
        "accurate": {"encoder": str(tmp_path / "encoder")},
    }
