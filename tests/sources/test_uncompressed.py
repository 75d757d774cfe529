"""Raw audio, the scale of floats, and the latency of a PCM pipe."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from streamseg.errors import AudioError
from streamseg.sample_formats import SAMPLE_BYTES
from streamseg.sources.file import open_audio
from tests.sources.recordings import SAMPLE_RATE, measure_delay, read_recording, write_raw

WAV_HEADER_BYTES = 44


@pytest.mark.parametrize("encoding", SAMPLE_BYTES)
def test_raw_file_is_decoded(tmp_path, demo_samples, encoding):
    path = write_raw(tmp_path / "call.bin", demo_samples, encoding)
    samples, _ = read_recording(path, sample_rate=SAMPLE_RATE, encoding=encoding)
    np.testing.assert_allclose(samples, demo_samples, rtol=0, atol=0.02)


@pytest.mark.parametrize("sample_rate", [None, 8000])
def test_suffix_selects_mu_law(tmp_path, demo_samples, sample_rate):
    path = write_raw(tmp_path / "call.ul", resample_poly(demo_samples, 1, 2), "mulaw")
    samples, _ = read_recording(path, sample_rate=sample_rate)
    assert measure_delay(samples, demo_samples) == 0


def test_linear_pcm_file_requires_a_sample_rate(tmp_path, demo_samples):
    path = write_raw(tmp_path / "call.raw", demo_samples, "s16le")
    with pytest.raises(AudioError, match=r"s16le.*--rate"):
        read_recording(path)


@pytest.mark.parametrize("bit_depth", [16, 24, 32])
def test_floats_on_an_integer_scale_are_rescaled_despite_a_quiet_start(
    tmp_path, demo_samples, bit_depth
):
    expected = np.concatenate([demo_samples[:80_000] / 4096, demo_samples])
    soundfile.write(tmp_path / "a.wav", expected * 2.0 ** (bit_depth - 1), SAMPLE_RATE, "FLOAT")
    assert np.array_equal(read_recording(tmp_path / "a.wav").samples, expected)


def test_outliers_do_not_change_the_float_scale(tmp_path, demo_samples):
    soundfile.write(tmp_path / "a.wav", np.append(demo_samples, [1e6, 3e9]), SAMPLE_RATE, "FLOAT")
    assert np.array_equal(read_recording(tmp_path / "a.wav").samples[:-2], demo_samples)


@pytest.mark.parametrize("start_offset", [0, WAV_HEADER_BYTES], ids=["wav", "raw"])
def test_pipe_yields_samples_as_their_bytes_arrive(sentence_path, start_offset):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, sentence_path.read_bytes()[start_offset : WAV_HEADER_BYTES + 12])
    with open_audio(Path(f"/dev/fd/{read_descriptor}")) as audio:
        assert len(next(audio.blocks)) == 6
        os.write(write_descriptor, bytes(5))
        assert len(next(audio.blocks)) == 2
    os.close(read_descriptor)
    os.close(write_descriptor)
