"""WAV headers that are wrong, unusual or followed by other data."""

import subprocess

import pytest

from streamseg import segment
from streamseg.demo import CLIP
from tests.sources.recordings import measure_delay, read_recording
from tests.support import requirements


@pytest.mark.parametrize("stated_size", [0, 2000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_size_left_by_a_crashed_recorder_is_ignored(tmp_path, sentence_path, stated_size):
    content = bytearray(sentence_path.read_bytes())
    size_field = stated_size.to_bytes(4, "little")
    content[4:8] = size_field
    content[40:44] = size_field
    (tmp_path / "a.wav").write_bytes(content)
    assert segment(tmp_path / "a.wav") == segment(sentence_path)


def test_trailing_chunk_is_not_decoded_as_samples(tmp_path, sentence_path):
    (tmp_path / "a.wav").write_bytes(sentence_path.read_bytes() + b"LIST\x40\0\0\0" + b"x" * 64)
    assert segment(tmp_path / "a.wav") == segment(sentence_path)


@requirements.require_program("sox")
def test_big_endian_wav_is_decoded(tmp_path, demo_samples):
    subprocess.run(["sox", CLIP, "-B", tmp_path / "a.wav"], check=True)
    samples, error = read_recording(tmp_path / "a.wav")
    assert measure_delay(samples, demo_samples) == pytest.approx(0, abs=0.01)
    assert not error
