import numpy as np
import pytest

from streamseg.engine.resampling import Resampler


def generate_tone(sample_rate, sample_count):
    return np.sin(2 * np.pi * 1000 * np.arange(sample_count) / sample_rate).astype(np.float32)


@pytest.mark.parametrize("sample_rate", [8000, 11_025, 44_100, 44_101, 192_000])
def test_tone_keeps_its_frequency_and_phase(sample_rate):
    output = Resampler(sample_rate).feed(generate_tone(sample_rate, sample_rate))
    assert np.abs(output - generate_tone(16_000, len(output)))[100:].max() < 0.003
