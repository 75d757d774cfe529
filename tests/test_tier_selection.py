"""Selecting tiers in a config file and in the library."""

import pytest

from streamseg import StreamsegError, segment
from streamseg.config import load_config


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text(
        "tiers = 'word'\nsources.a.input = 'a'\nsources.b = {input = 'b', tiers = ['phone']}"
    )
    return path


def get_stream_tiers(config):
    return [stream.tiers for stream in config.streams.values()]


def test_source_tiers_override_the_file_tiers(config_path):
    assert get_stream_tiers(load_config(config_path)) == [("word",), ("phone",)]


def test_tiers_argument_overrides_every_source(config_path):
    config = load_config(config_path, tiers=["speech"])
    assert get_stream_tiers(config) == [("speech",), ("speech",)]


@pytest.mark.parametrize("value", ["'words'", "[]", "3"])
def test_invalid_tiers_in_a_file_are_rejected(config_path, value):
    config_path.write_text(f"tiers = {value}")
    with pytest.raises(StreamsegError, match=r"a\.toml.*tier"):
        load_config(config_path)


def test_reading_a_tier_that_was_not_computed_raises(sentence_path):
    with pytest.raises(StreamsegError, match="not computed"):
        segment(sentence_path, tiers=["speech"]).times("word")
