"""Simulates random recording conditions, so that a model generalizes beyond its corpus.

`Augmenter` acts on the waveform. The two public functions act on mel band powers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from streamseg.arrays import Float32Array
from streamseg.engine.features.mel import BAND_COUNT
from streamseg.engine.grid import FRAME_SAMPLES, SAMPLE_RATE
from streamseg.evaluation import degradation
from streamseg.training.data import synthesis

#: Returns the given number of samples of babble noise.
type BabbleGenerator = Callable[[int, Generator], Float32Array]

# The probability of each effect on the waveform, in the order in which they are applied.
REVERBERATION_PROBABILITY = 0.25
BACKGROUND_NOISE_PROBABILITY = 0.5
PAUSE_NOISE_PROBABILITY = 0.15
WIND_NOISE_PROBABILITY = 0.1
NOISE_FLOOR_PROBABILITY = 0.65
CLIPPING_PROBABILITY = 0.03
NARROWBAND_PROBABILITY = 0.2

# The probability of a variant, given its effect.
SYNTHETIC_ROOM_PROBABILITY = 0.3
SYNTHETIC_NOISE_PROBABILITY = 0.2
BABBLE_PROBABILITY = 0.16
PLAIN_DOWNSAMPLING_PROBABILITY = 0.3

# The probabilities of the equalizer's optional filters.
ROLL_OFF_PROBABILITY = 0.1
NOTCH_PROBABILITY = 0.25

#: The first 2.5 ms of a room's impulse response.
DIRECT_PATH_SAMPLES = SAMPLE_RATE // 400
#: Pause noise stays this far from any frame whose power exceeds the threshold.
PAUSE_NOISE_MARGIN_FRAMES = 15
SPEECH_POWER_THRESHOLD = 0.01
#: The standard deviations of the equalizer's cosine components, from the lowest order up.
RIPPLE_STDS_DB = (4, 3, 2, 1.5, 1)

#: Leaves no image above 4 kHz, like the engine's own resampler.
_UPSAMPLING_FILTER = signal.firwin(65, 0.5, window=("kaiser", 7.0)).astype(np.float32)


@dataclass(frozen=True)
class Augmenter:
    """Applies random reverberation, noise, clipping and band limits to speech.

    Attributes:
        noises: recordings without speech, at 16 kHz. With none, all noise is synthetic.
        room_responses: impulse responses at 16 kHz, starting at the direct path. With none, all
            are synthetic.
    """

    noises: list[Float32Array]
    room_responses: list[Float32Array]

    def augment_speech(
        self, speech: Float32Array, rng: Generator, generate_babble: BabbleGenerator
    ) -> Float32Array:
        """Return `speech` under random recording conditions, with its length and timing unchanged.

        Args:
            speech: (frames * 160,), at 16 kHz, with unit power outside its pauses. If it is all
                zeros, background noise is always added.
            rng: the source of every random draw.
            generate_babble: the generator of babble noise.
        """
        audio = speech
        sample_count = len(speech)
        if rng.random() < REVERBERATION_PROBABILITY:
            audio = degradation.apply_reverberation(audio, self._draw_room_response(rng))
        if rng.random() < BACKGROUND_NOISE_PROBABILITY or not speech.any():
            if rng.random() < BABBLE_PROBABILITY:
                noise = generate_babble(sample_count, rng)
            else:
                noise = self._draw_noise(sample_count, rng)
            audio = audio + _scale_noise(noise, snr_db=rng.uniform(3, 28))
        if rng.random() < PAUSE_NOISE_PROBABILITY:
            # Music on hold, a tone or a cough can be as loud as the speaker.
            noise = _scale_noise(self._draw_noise(sample_count, rng), snr_db=rng.uniform(-5, 12))
            audio = audio + noise * _compute_pause_mask(speech)
        if rng.random() < WIND_NOISE_PROBABILITY:
            noise = synthesis.generate_wind_noise(sample_count, rng)
            audio = audio + _scale_noise(noise, snr_db=rng.uniform(-3, 20))
        if rng.random() < NOISE_FLOOR_PROBABILITY:
            noise = synthesis.generate_colored_noise(sample_count, rng)
            audio = audio + _scale_noise(noise, snr_db=rng.uniform(18, 60))
        if rng.random() < CLIPPING_PROBABILITY:
            max_magnitude = rng.uniform(1, 4)
            audio = audio.clip(-max_magnitude, max_magnitude)
        if rng.random() < NARROWBAND_PROBABILITY:
            narrowband_audio = _convert_to_narrowband(audio, rng)
            audio = signal.resample_poly(narrowband_audio, 2, 1, window=_UPSAMPLING_FILTER)
        return np.asarray(audio, np.float32)

    def _draw_room_response(self, rng: Generator) -> Float32Array:
        if not self.room_responses or rng.random() < SYNTHETIC_ROOM_PROBABILITY:
            return synthesis.generate_room_response(rng)
        response = self.room_responses[rng.integers(len(self.room_responses))][:SAMPLE_RATE].copy()
        decay_per_second = rng.uniform(0, 6)
        response *= np.exp(-decay_per_second * np.arange(len(response)) / SAMPLE_RATE)
        # Attenuating all but the direct path simulates a speaker nearer to the microphone.
        response[DIRECT_PATH_SAMPLES:] *= min(rng.uniform(0.15, 1.3), 1)
        return response

    def _draw_noise(self, sample_count: int, rng: Generator) -> Float32Array:
        if not self.noises or rng.random() < SYNTHETIC_NOISE_PROBABILITY:
            return synthesis.generate_random_noise(sample_count, rng)
        # Long recordings have more variety; the square root keeps them from dominating.
        weights = np.sqrt([len(noise) for noise in self.noises])
        noise = self.noises[rng.choice(len(weights), p=weights / weights.sum())]
        speed = np.exp(rng.uniform(-0.4, 0.4))
        start = int(rng.integers(len(noise)))
        excerpt = degradation.loop_audio(noise, start, int(sample_count * speed) + 2)
        return _change_speed(excerpt, speed, sample_count)


def simulate_noise_suppression(mel_power: Float32Array, rng: Generator) -> Float32Array:
    """Return `mel_power`, (spectra, bands), after spectral subtraction like a headset's."""
    noise_estimate = np.quantile(mel_power[::16], 0.2, axis=0).astype(np.float32)
    oversubtraction_factor = np.float32(rng.uniform(2, 6))
    noise_power = noise_estimate * oversubtraction_factor
    smoothed_power = ndimage.convolve1d(mel_power, np.full(5, 0.2), axis=0)
    gains = 1 - noise_power / (smoothed_power + noise_power * np.float32(1e-3) + np.float32(1e-20))
    min_gain = 10 ** -rng.uniform(0.5, 2)
    return np.asarray(mel_power * gains.clip(min=min_gain) ** 2, np.float32)


def draw_equalizer_gains(rng: Generator) -> Float32Array:
    """Return power gains, (bands,): a smooth ripple, sometimes with a roll-off or a notch."""
    bands = np.arange(BAND_COUNT)
    ripple_orders = np.arange(1, len(RIPPLE_STDS_DB) + 1)
    ripples = np.cos(np.pi * np.outer(ripple_orders, bands) / BAND_COUNT)
    gains_db = rng.normal(0, RIPPLE_STDS_DB) @ ripples
    if rng.random() < ROLL_OFF_PROBABILITY:
        bands_above_cutoff = (bands - rng.uniform(32, BAND_COUNT)).clip(min=0)
        gains_db -= bands_above_cutoff * rng.uniform(1, 8)
    if rng.random() < ROLL_OFF_PROBABILITY:
        bands_below_cutoff = (rng.uniform(0, 8) - bands).clip(min=0)
        gains_db -= bands_below_cutoff * rng.uniform(1, 6)
    if rng.random() < NOTCH_PROBABILITY:
        centre_band = rng.uniform(0, BAND_COUNT)
        radius_bands = rng.uniform(1, 4)
        gains_db[np.abs(bands - centre_band) < radius_bands] -= rng.uniform(10, 30)
    return np.asarray(10 ** (gains_db / 10), np.float32)


def _scale_noise(noise: Float32Array, *, snr_db: float) -> Float32Array:
    """Return `noise` at `snr_db` below speech of unit power."""
    return degradation.scale_to_snr(noise, 1, snr_db)


def _change_speed(audio: Float32Array, speed: float, sample_count: int) -> Float32Array:
    """Return `sample_count` samples of `audio`, read `speed` times as fast and interpolated."""
    positions = np.arange(sample_count, dtype=np.float32) * np.float32(speed)
    indices = positions.astype(np.int32)
    fractions = positions - np.floor(positions)
    return np.asarray(audio[indices] * (1 - fractions) + audio[indices + 1] * fractions, np.float32)


def _compute_pause_mask(speech: Float32Array) -> Float32Array:
    """Return a gain for each sample: 0 near speech and 1 elsewhere, with short fades."""
    frame_powers = np.square(speech).reshape(-1, FRAME_SAMPLES).mean(axis=1)
    is_speech = frame_powers > SPEECH_POWER_THRESHOLD
    is_pause = ~ndimage.maximum_filter1d(is_speech, 2 * PAUSE_NOISE_MARGIN_FRAMES + 1)
    frame_gains = ndimage.uniform_filter1d(is_pause.astype(np.float32), 3)
    return np.repeat(frame_gains, FRAME_SAMPLES)


def _convert_to_narrowband(audio: Float32Array, rng: Generator) -> Float32Array:
    """Return `audio` at 8 kHz, either downsampled or passed through a random telephone line."""
    if rng.random() < PLAIN_DOWNSAMPLING_PROBABILITY:
        return np.asarray(signal.resample_poly(audio, 1, 2), np.float32)
    band_hz = (rng.uniform(100, 400), rng.uniform(3200, 3900))
    order = int(rng.choice([4, 4, 8]))
    headroom = np.exp(rng.uniform(0, 3))
    return degradation.simulate_telephone_line(audio, band=band_hz, order=order, headroom=headroom)
