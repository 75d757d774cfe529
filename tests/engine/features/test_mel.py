import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from streamseg.engine.features import mel


@given(seed=st.integers(0, 2**32 - 1))
def test_band_power_matches_numpy_fft(seed):
    audio = np.random.default_rng(seed).normal(size=561).astype(np.float32)
    windows = sliding_window_view(audio[1:] - 0.97 * audio[:-1], 320)[::80]
    power_spectra = np.abs(np.fft.rfft(windows * np.hanning(321)[:-1], 512)) ** 2
    _, weights = mel.build_filterbank()
    assert mel.compute_mel_power(audio) == pytest.approx(power_spectra @ weights.T, rel=1e-3)
