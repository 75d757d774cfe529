"""The turn-taking dataset: read sentences separated by pauses, in five acoustic conditions.

Each TIMIT or EmoDB sentence is one turn, from the start of its first word to the end of its last.
"""

import argparse
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.support import datasets
from benchmarks.support.datasets import NOISE_SNR_DB, NOMINAL_SPEECH_POWER
from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.engine.resampling import Resampler
from streamseg.evaluation import degradation

SENTENCE_GAP_SECONDS = 1.5
BABBLE_SPEAKER_COUNT = 9
#: The impulse response changes this long before each turn.
ROOM_CHANGE_LEAD_SECONDS = 0.3


class TurnRecording(NamedTuple):
    """A 16 kHz recording and its reference turns."""

    samples: Float32Array
    #: The start and end of each turn in seconds, shaped (turns, 2).
    turns: Float64Array


def parse_stride_argument(description: str | None) -> int:
    """Parse the command line of a benchmark on this dataset, and return its `stride`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "stride", nargs="?", type=int, default=1, help="use one sentence in this many"
    )
    return int(parser.parse_args().stride)


def build_clean_recording(stride: int = 1) -> TurnRecording:
    """Concatenate one sentence in `stride`, each turn scaled to `NOMINAL_SPEECH_POWER`."""
    clips = [*datasets.load_dataset("timit"), *datasets.load_dataset("emodb")]
    gap = np.zeros(round(SENTENCE_GAP_SECONDS * SAMPLE_RATE), np.float32)
    signals = [gap]
    turns = []
    offset_seconds = SENTENCE_GAP_SECONDS
    for clip in datasets.shuffle_clips(clips)[::stride]:
        samples = datasets.resample_clip(clip)
        start = clip.labels["word"][0].start
        end = clip.labels["word"][-1].end
        power = degradation.compute_power(
            samples[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
        )
        signals += [samples * np.float32(np.sqrt(NOMINAL_SPEECH_POWER / power)), gap]
        turns.append((offset_seconds + start, offset_seconds + end))
        offset_seconds += len(samples) / SAMPLE_RATE + SENTENCE_GAP_SECONDS
    return TurnRecording(np.concatenate(signals), np.array(turns))


@cache
def build_conditions(stride: int = 1) -> dict[str, TurnRecording]:
    """Return `build_clean_recording(stride)` in each acoustic condition, by condition name."""
    samples, turns = build_clean_recording(stride)
    signals = {
        "clean": samples,
        "babble": _add_noise(samples, _build_babble(len(samples))),
        "other noise": _add_noise(samples, _build_noise_sequence(len(samples))),
        "telephone": _apply_telephone_line(samples),
        "rooms": _apply_rooms(samples, turns),
    }
    return {name: TurnRecording(signal, turns) for name, signal in signals.items()}


def _add_noise(samples: Float32Array, noise: Float32Array) -> Float32Array:
    return samples + degradation.scale_to_snr(noise, NOMINAL_SPEECH_POWER, NOISE_SNR_DB)


def _build_babble(sample_count: int) -> Float32Array:
    speech = datasets.build_timit_stream(normalize=True).samples
    rng = np.random.default_rng(1)
    babble = np.zeros(sample_count, np.float32)
    for _ in range(BABBLE_SPEAKER_COUNT):
        babble += degradation.loop_audio(speech, int(rng.integers(len(speech))), sample_count)
    return babble


def _build_noise_sequence(sample_count: int) -> Float32Array:
    """Concatenate the held-out noises at equal power, and loop them to `sample_count`."""
    noises = [degradation.scale_to_snr(noise, 1, 0) for noise in datasets.load_noises()]
    return degradation.loop_audio(np.concatenate(noises), 0, sample_count)


def _apply_telephone_line(samples: Float32Array) -> Float32Array:
    narrowband = degradation.simulate_telephone_line(samples)
    # Trailing zeros flush the resampler's delay.
    padded = np.pad(narrowband, (0, SAMPLE_RATE // 100))
    return Resampler(datasets.TELEPHONE_SAMPLE_RATE).feed(padded)[: len(samples)]


def _apply_rooms(samples: Float32Array, turns: Float64Array) -> Float32Array:
    """Convolve each turn with a different impulse response."""
    split_indices = ((turns[1:, 0] - ROOM_CHANGE_LEAD_SECONDS) * SAMPLE_RATE).astype(int)
    return np.concatenate(datasets.add_reverberation(np.split(samples, split_indices)))
