"""The compiled features against the equations of Naganoor et al."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamseg.engine.features import prosody

window_ends = st.integers(9000, 100_000)


def compute_named_features(audio, window_end):
    (features,) = prosody.compute_features(audio, np.array([window_end]))
    return dict(zip(prosody.FEATURE_NAMES, features, strict=True))


def add_noise(samples, seed):
    return samples + np.random.default_rng(seed).normal(0, 1e-3, len(samples)).astype(np.float32)


@given(end=window_ends)
def test_voicing_statistics_match_the_direct_bispectrum(demo_samples, end):
    audio = add_noise(demo_samples, end)
    spectrum = np.fft.fft(audio[end - 320 : end].astype(float) * np.hanning(321)[:-1])
    f, g = np.ogrid[:320, :161]
    column_sums = np.abs(spectrum[f] * spectrum[g] * spectrum[(f + g) % 320].conj()).sum(axis=0)
    excess = (column_sums - column_sums.mean()) / column_sums.max()
    is_peak = excess > prosody.BISPECTRUM_THRESHOLD
    density = np.diff(np.flatnonzero(is_peak)).sum() / is_peak.sum()
    variability = is_peak.sum() * np.where(is_peak, excess, 0).var()
    features = compute_named_features(audio, end)
    assert (features["dov"], features["vov"]) == pytest.approx((density, variability), rel=1e-3)


@given(end=window_ends)
def test_moments_match_scipy(demo_samples, end):
    audio = add_noise(demo_samples, end)
    window = audio[end - 320 : end].astype(float)
    features = compute_named_features(audio, end)
    assert features["skewness"] == pytest.approx(stats.skew(window), abs=1e-3)
    assert features["kurtosis"] == pytest.approx(stats.kurtosis(window, fisher=False), rel=1e-3)


@pytest.mark.parametrize("pitch_hz", [80, 125, 220, 330])
def test_sawtooth_is_voiced_at_its_fundamental(pitch_hz):
    phase = 2 * np.pi * pitch_hz * np.arange(9000) / 16_000
    sawtooth = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 8))
    features = compute_named_features(sawtooth.astype(np.float32), 9000)
    assert features["pitch"] == pytest.approx(pitch_hz, rel=0.02)
    assert features["voicing"] > 0.9
