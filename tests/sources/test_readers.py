"""Validation of a source before its reader is created."""

import os

import pytest

from streamseg.demo import CLIP
from streamseg.errors import AudioError
from streamseg.sources.options import SourceOptions
from streamseg.sources.readers import validate_source


def test_file_url_is_rejected():
    with pytest.raises(AudioError, match="scheme file://"):
        validate_source(f"file://{CLIP}", SourceOptions())


def test_missing_channel_of_a_file_is_rejected():
    with pytest.raises(AudioError, match="channel"):
        validate_source(str(CLIP), SourceOptions(channel=2))


def test_validation_consumes_nothing_from_a_fifo(tmp_path, sentence_path):
    content = sentence_path.read_bytes()[:1000]
    os.mkfifo(tmp_path / "fifo")
    with (tmp_path / "fifo").open("r+b", buffering=0) as fifo:
        os.set_blocking(fifo.fileno(), False)
        fifo.write(content)
        validate_source(str(tmp_path / "fifo"), SourceOptions())
        assert fifo.read(len(content)) == content
