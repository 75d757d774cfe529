"""Synthesizes random noises and room impulse responses at 16 kHz, to supplement recorded ones.

Each noise is shaped (sample_count,) and has an arbitrary level.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.evaluation.degradation import compute_power, scale_to_snr

#: Colored noise repeats with this period, which bounds the cost of its FFT.
NOISE_PERIOD_SAMPLES = 1 << 15
#: Its spectrum deviates from a constant slope at this many knots, evenly spaced in octaves.
SPECTRUM_KNOT_COUNT = 8
SPECTRUM_KNOT_STD_DB = 4


def generate_random_noise(sample_count: int, rng: Generator) -> Float32Array:
    """Return noise of a random type. Colored noise is twice as likely as each other type."""
    generators = (
        generate_colored_noise,
        generate_colored_noise,
        _generate_modulated_noise,
        _generate_impulsive_noise,
        _generate_harmonic_noise,
    )
    return generators[rng.integers(len(generators))](sample_count, rng)


def generate_colored_noise(
    sample_count: int, rng: Generator, slope_range_db: tuple[float, float] = (-1, 7)
) -> Float32Array:
    """Return stationary noise that falls by a slope from `slope_range_db`, in dB per octave."""
    # The offset of 40 bins flattens the spectrum below about 20 Hz.
    octaves = np.log2(np.arange(NOISE_PERIOD_SAMPLES // 2 + 1) + 40.0)
    knot_octaves = np.linspace(octaves[0], octaves[-1], SPECTRUM_KNOT_COUNT)
    knot_gains_db = rng.normal(0, SPECTRUM_KNOT_STD_DB, SPECTRUM_KNOT_COUNT)
    slope_db = rng.uniform(*slope_range_db)
    gains_db = np.interp(octaves, knot_octaves, knot_gains_db) - slope_db * (octaves - octaves[0])
    gains = (10 ** (gains_db / 20)).astype(np.float32)
    white_noise = rng.standard_normal(NOISE_PERIOD_SAMPLES, np.float32)
    return np.resize(fft.irfft(fft.rfft(white_noise) * gains), sample_count)


def generate_wind_noise(sample_count: int, rng: Generator) -> Float32Array:
    """Return modulated low-frequency noise, like breath or wind on a microphone."""
    noise = generate_colored_noise(sample_count, rng, slope_range_db=(6, 16))
    return noise * _generate_envelope(sample_count, rng)


def generate_room_response(rng: Generator) -> Float32Array:
    """Return an impulse response: a direct path, then noise that decays by 60 dB within 0.9 s."""
    sample_count = int(SAMPLE_RATE * rng.uniform(0.15, 0.9))
    decay = 1e-3 ** np.linspace(0, 1, sample_count, dtype=np.float32)
    tail = generate_colored_noise(sample_count, rng, slope_range_db=(0, 4)) * decay
    first_reflection_index = rng.integers(30, 300)
    tail[:first_reflection_index] = 0
    direct_to_reverberant_ratio_db = rng.uniform(-4, 12)
    response = scale_to_snr(tail, 1 / sample_count, direct_to_reverberant_ratio_db)
    response[0] = 1
    return response


def _generate_modulated_noise(sample_count: int, rng: Generator) -> Float32Array:
    """Return noise whose level varies slowly, like traffic or rustling paper."""
    return generate_colored_noise(sample_count, rng) * _generate_envelope(sample_count, rng)


def _generate_impulsive_noise(sample_count: int, rng: Generator) -> Float32Array:
    """Return short decaying bursts, like keystrokes, cups and footsteps."""
    impulses_per_second = rng.uniform(0.3, 5)
    impulse_count = int(sample_count / SAMPLE_RATE * impulses_per_second) + 1
    amplitudes = rng.lognormal(0, 0.7, impulse_count)
    impulses = np.zeros(sample_count, np.float32)
    impulses[rng.integers(sample_count, size=impulse_count)] = amplitudes
    time_constant_seconds = rng.uniform(0.002, 0.06)
    pole = np.exp(-1 / (SAMPLE_RATE * time_constant_seconds))
    envelope = signal.lfilter([1], [1, -pole], impulses)
    return np.asarray(generate_colored_noise(sample_count, rng) * envelope, np.float32)


def _generate_harmonic_noise(sample_count: int, rng: Generator) -> Float32Array:
    """Return a stationary buzz or tone above colored noise, like mains hum or a motor."""
    period_samples = int(np.exp(rng.uniform(np.log(8), np.log(330))))
    harmonic_count = period_samples // 2
    roll_off = np.arange(1, harmonic_count + 1) ** -rng.uniform(0.3, 4)
    amplitudes = roll_off * rng.random(harmonic_count)
    phasors = np.exp(2j * np.pi * rng.random(harmonic_count))
    cycle = fft.irfft(np.append(0, amplitudes * phasors))
    tone = np.resize(cycle, sample_count).astype(np.float32)
    noise = generate_colored_noise(sample_count, rng)
    return tone + scale_to_snr(noise, compute_power(tone), rng.uniform(0, 50))


def _generate_envelope(sample_count: int, rng: Generator) -> Float32Array:
    """Return a piecewise linear gain between 0 and 1."""
    knots_per_second = rng.uniform(0.5, 8)
    knot_count = int(sample_count / SAMPLE_RATE * knots_per_second) + 2
    knot_gains = rng.random(knot_count) ** rng.uniform(1, 6)
    positions = np.linspace(0, knot_count - 1, sample_count)
    return np.interp(positions, np.arange(knot_count), knot_gains).astype(np.float32)
