"""Test audio in the format that voice agent frameworks use."""

import numpy as np
from scipy.signal import resample_poly


def convert_to_pcm(samples, sample_rate=16_000):
    """Resample float samples from 16 kHz to `sample_rate`, and convert them to int16."""
    return np.rint(resample_poly(samples, sample_rate, 16_000) * 32767).astype(np.int16)
