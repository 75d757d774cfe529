"""The corpus's evaluation datasets, and degraded copies of TIMIT.

Random choices have fixed seeds. Cached results are shared, so callers must not modify them.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import resample_poly

from streamseg.annotations.intervals import Annotation
from streamseg.arrays import Float32Array
from streamseg.batch.discovery import find_recordings
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.evaluation import degradation
from streamseg.evaluation.corpus import load_reference_labels, read_at_engine_rate
from streamseg.sources.file import open_audio
from tests.support.paths import CORPUS_DIRECTORY

INT16_FULL_SCALE = 32768
TELEPHONE_SAMPLE_RATE = 8000
#: The mean power of speech at -26 dBFS, a usual recording level.
NOMINAL_SPEECH_POWER = 0.05**2
NOISE_SNR_DB = 10
ATTENUATION_DB = 26


class Clip(NamedTuple):
    """A mono recording and its reference labels."""

    samples: Float32Array
    sample_rate: int
    labels: Annotation

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.sample_rate


def find_corpus_recordings(directory: str) -> list[Path]:
    """Return the audio files under `directory`, which is relative to the corpus root."""
    return [recording.path for recording in find_recordings([CORPUS_DIRECTORY / directory])]


@cache
def load_dataset(name: str, *, with_labels: bool = True) -> list[Clip]:
    """Load the clips of the corpus's `dev/<name>`, each at its own sample rate."""
    clips = []
    for path in find_corpus_recordings(f"dev/{name}"):
        labels = load_reference_labels(path) if with_labels else {}
        with open_audio(path) as audio:
            clips.append(Clip(np.concatenate(list(audio.blocks)), audio.sample_rate, labels))
    return clips


@cache
def load_noises() -> list[Float32Array]:
    """Load the non-speech recordings that training excludes, at 16 kHz."""
    return [read_at_engine_rate(path) for path in find_corpus_recordings("dev/noise")]


@cache
def load_impulse_responses() -> list[Float32Array]:
    """Load the room impulse responses, at 16 kHz. Training uses the same ones."""
    return [read_at_engine_rate(path) for path in find_corpus_recordings("rooms")]


def resample_clip(clip: Clip, sample_rate: int = SAMPLE_RATE) -> Float32Array:
    """Return the samples of `clip` at `sample_rate` Hz."""
    return np.asarray(resample_poly(clip.samples, sample_rate, clip.sample_rate), np.float32)


def split_into_blocks[Samples: (Float32Array, NDArray[np.int16], bytes)](
    samples: Samples, block_length: int
) -> Iterator[Samples]:
    """Yield consecutive slices of `block_length` items. The last may be shorter."""
    for start in range(0, len(samples), block_length):
        yield samples[start : start + block_length]


def add_reverberation(signals: Sequence[Float32Array]) -> list[Float32Array]:
    """Convolve each 16 kHz signal with the next impulse response, cycling through them."""
    responses = load_impulse_responses()
    return [
        degradation.apply_reverberation(signal, responses[index % len(responses)])
        for index, signal in enumerate(signals)
    ]


def build_noisy_timit() -> list[Clip]:
    """Return TIMIT mixed at `NOISE_SNR_DB` with the held-out noises, cycling through them."""
    noises = load_noises()
    rng = np.random.default_rng(0)
    clips = []
    for index, clip in enumerate(load_dataset("timit")):
        noise = noises[index % len(noises)]
        excerpt = degradation.loop_audio(noise, int(rng.integers(len(noise))), len(clip.samples))
        speech_power = degradation.compute_power(clip.samples)
        mixture = clip.samples + degradation.scale_to_snr(excerpt, speech_power, NOISE_SNR_DB)
        clips.append(clip._replace(samples=mixture))
    return clips


def build_telephone_timit() -> list[Clip]:
    """Return TIMIT after a simulated 8 kHz mu-law telephone line."""
    return [
        Clip(degradation.simulate_telephone_line(clip.samples), TELEPHONE_SAMPLE_RATE, clip.labels)
        for clip in load_dataset("timit")
    ]


def build_attenuated_timit() -> list[Clip]:
    """Return TIMIT attenuated by `ATTENUATION_DB` and requantized to 16 bits."""
    gain = np.float32(INT16_FULL_SCALE * 10 ** (-ATTENUATION_DB / 20))
    return [
        clip._replace(samples=np.rint(clip.samples * gain) / np.float32(INT16_FULL_SCALE))
        for clip in load_dataset("timit")
    ]


def build_reverberant_timit() -> list[Clip]:
    """Return TIMIT convolved with room impulse responses."""
    clips = load_dataset("timit")
    signals = add_reverberation([clip.samples for clip in clips])
    return [clip._replace(samples=signal) for clip, signal in zip(clips, signals, strict=True)]


def shuffle_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Return `clips` in a fixed pseudorandom order."""
    return [clips[index] for index in np.random.default_rng(0).permutation(len(clips))]


def build_timit_stream(*, max_gain_db: float = 0.0, normalize: bool = False) -> Clip:
    """Concatenate the shuffled TIMIT sentences into one 16 kHz clip of about four minutes.

    Args:
        max_gain_db: each sentence's gain is drawn uniformly between plus and minus this.
        normalize: whether to scale each sentence to `NOMINAL_SPEECH_POWER` before its gain.
    """
    rng = np.random.default_rng(1)
    sentences = []
    labels: Annotation = {"word": [], "phone": []}
    offset_seconds = 0.0
    for clip in shuffle_clips(load_dataset("timit")):
        samples = clip.samples
        if normalize:
            samples = degradation.scale_to_snr(samples, NOMINAL_SPEECH_POWER, 0)
        gain_db = rng.uniform(-max_gain_db, max_gain_db)
        sentences.append(samples * np.float32(10 ** (gain_db / 20)))
        for tier, units in clip.labels.items():
            labels[tier] += [
                unit._replace(start=unit.start + offset_seconds, end=unit.end + offset_seconds)
                for unit in units
            ]
        offset_seconds += clip.duration
    return Clip(np.concatenate(sentences), SAMPLE_RATE, labels)
