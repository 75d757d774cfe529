"""The shared options. They repeat the library's choices, to avoid importing it for `--help`."""

from typing import get_args

from streamseg.cli import options
from streamseg.events import ALL_TIERS
from streamseg.labels.phones import LabelAlphabet
from streamseg.sample_formats import Encoding
from streamseg.settings import Preset
from tests.support.processes import run_streamseg


def test_repeated_channel_flag_is_a_usage_error(sentence_path):
    result = run_streamseg("plot", sentence_path, "--channel", "1", "--channel", "2")
    assert result.returncode == 2
    assert "only once" in result.stderr


def test_encoding_flag_offers_every_encoding():
    assert get_args(options.Encoding)[0] == Encoding | None


def test_tier_flag_offers_every_tier():
    assert get_args(options.TierChoice) == ALL_TIERS


def test_labels_flag_offers_every_alphabet():
    assert get_args(options.LabelAlphabet)[0] == LabelAlphabet.__value__


def test_preset_flag_completes_every_preset():
    assert get_args(Preset.__value__) == options.PRESET_NAMES
