"""Generates *scenes*: random excerpts of recordings, joined by silence, with their targets.

An excerpt starts and ends in a pause, so that no word is cut and its targets stay valid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.grid import FRAME_SAMPLES
from streamseg.engine.posteriors import IN_WORD_OUTPUT
from streamseg.errors import LabelError
from streamseg.evaluation.degradation import compute_power
from streamseg.training.data.targets import Targets, create_silence_targets

#: A recording is cut only in a pause that is at least this long.
MIN_PAUSE_FRAMES = 8
#: An excerpt includes a random fraction of up to this much of the pause on each side.
MAX_MARGIN_FRAMES = 150
#: The margin of a trimmed excerpt, which keeps the peaks of its boundary targets.
TRIMMED_MARGIN_FRAMES = 2
#: Before each excerpt, the probability of drawing another recording.
RECORDING_CHANGE_PROBABILITY = 0.3
#: Each excerpt has a normally distributed gain, and sometimes one from a wider distribution.
GAIN_STD_DB = 2
WIDE_GAIN_STD_DB = 8
WIDE_GAIN_PROBABILITY = 0.2
#: An excerpt's power is estimated from samples this far apart.
POWER_STRIDE_SAMPLES = 7


class _SceneStyle(NamedTuple):
    """The statistics of one type of scene.

    Attributes:
        probability: the fraction of scenes that have this style.
        initial_silence_probability: the probability of silence before the first excerpt.
        silence_probability: the probability of silence before each later excerpt.
        mean_silence_frames: the mean of that silence's exponentially distributed length.
        max_excerpt_frames: the limit of an excerpt's uniformly distributed minimum length.
        trim_probability: the probability that a scene's excerpts are cut close to their words, as
            by an editor or a noise gate.
    """

    probability: float
    initial_silence_probability: float
    silence_probability: float
    mean_silence_frames: float
    max_excerpt_frames: float
    trim_probability: float


_SCENE_STYLES = (
    _SceneStyle(0.07, 1, 1, 1e6, 0, 0),  # No speech.
    _SceneStyle(0.13, 0.9, 0.9, 250, 150, 0.4),  # Short phrases.
    _SceneStyle(0.25, 0.3, 0.9, 80, 400, 0.08),  # Conversational turns.
    _SceneStyle(0.55, 0.3, 0.15, 50, 1000, 0.08),  # Read speech.
)


@dataclass(frozen=True)
class Recording:
    """16 kHz speech, (samples,), and its targets, (frames,)."""

    samples: NDArray[np.int16]
    targets: Targets

    @cached_property
    def pauses(self) -> Int64Array:
        """The start and end frames, (pauses, 2), of the pauses in which it can be cut.

        The pauses before the first word and after the last are included even if they are empty.
        """
        is_in_word = np.pad(self.targets["frame_probabilities"][:, IN_WORD_OUTPUT] > 0.5, 1)
        edges = np.flatnonzero(is_in_word[1:] != is_in_word[:-1])
        pauses = np.concatenate([[0], edges, [len(self.targets)]]).reshape(-1, 2)
        can_cut = pauses[:, 1] - pauses[:, 0] >= MIN_PAUSE_FRAMES
        can_cut[[0, -1]] = True
        return np.asarray(pauses[can_cut])


class SceneGenerator:
    """Draws scenes from the `recordings` that hold speech, each in proportion to its length.

    Raises:
        LabelError: if none of them holds speech.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = [recording for recording in recordings if len(recording.pauses) > 1]
        if not self._recordings:
            raise LabelError(
                f"0 of {len(recordings)} recordings contain speech, expected at least 1;"
                " give recordings of speech"
            )
        frame_counts = [len(recording.targets) for recording in self._recordings]
        self._cumulative_frame_counts = np.cumsum(frame_counts)

    def generate_scene(self, frame_count: int, rng: Generator) -> tuple[Float32Array, Targets]:
        """Return audio, (frame_count * 160,), with speech of about unit power, and its targets."""
        audio = np.zeros((frame_count, FRAME_SAMPLES), np.float32)
        targets = create_silence_targets(frame_count)
        style = _draw_style(rng)
        is_trimmed = rng.random() < style.trim_probability
        recording = self._draw_recording(rng)
        position = _draw_silence_frames(style, style.initial_silence_probability, rng)
        while position < frame_count:
            if rng.random() < RECORDING_CHANGE_PROBABILITY:
                recording = self._draw_recording(rng)
            excerpt = _draw_excerpt(recording, style, rng, is_trimmed=is_trimmed)
            gain = _draw_gain(excerpt.samples, rng)
            length = min(len(excerpt.targets), frame_count - position)
            excerpt_frames = excerpt.samples.reshape(-1, FRAME_SAMPLES)
            audio[position : position + length] = excerpt_frames[:length] * gain
            targets[position : position + length] = excerpt.targets[:length]
            position += length
            if is_trimmed:
                position += MIN_PAUSE_FRAMES
            position += _draw_silence_frames(style, style.silence_probability, rng)
        return audio.ravel(), targets

    def generate_babble(self, sample_count: int, rng: Generator) -> Float32Array:
        """Return a mix, (sample_count,), of so many speakers that none is intelligible."""
        babble = np.zeros(sample_count, np.float32)
        speaker_count = rng.integers(6, 16)
        for _ in range(speaker_count):
            samples = self._draw_recording(rng).samples
            start = rng.integers(max(len(samples) - sample_count, 1))
            looped_samples = np.resize(samples[start : start + sample_count], sample_count)
            speech = looped_samples.astype(np.float32)
            babble += speech / np.float32(_compute_rms(speech))
        return babble

    def _draw_recording(self, rng: Generator) -> Recording:
        position = rng.uniform(0, self._cumulative_frame_counts[-1])
        return self._recordings[int(self._cumulative_frame_counts.searchsorted(position))]


def _draw_style(rng: Generator) -> _SceneStyle:
    probabilities = [style.probability for style in _SCENE_STYLES]
    return _SCENE_STYLES[rng.choice(len(_SCENE_STYLES), p=probabilities)]


def _draw_silence_frames(style: _SceneStyle, probability: float, rng: Generator) -> int:
    return int(rng.exponential(style.mean_silence_frames)) if rng.random() < probability else 0


def _draw_excerpt(
    recording: Recording, style: _SceneStyle, rng: Generator, *, is_trimmed: bool
) -> Recording:
    """Return whole frames of `recording`, from inside one pause to inside a later one."""
    pauses = recording.pauses
    min_speech_frames = rng.uniform(0, style.max_excerpt_frames)
    first_index = int(rng.integers(len(pauses) - 1))
    earliest_start, speech_start = pauses[first_index]
    last_index = pauses[:, 0].searchsorted(speech_start + min_speech_frames)
    speech_end, latest_end = pauses[np.clip(last_index, first_index + 1, len(pauses) - 1)]
    max_margin = TRIMMED_MARGIN_FRAMES if is_trimmed else MAX_MARGIN_FRAMES
    start_margin = min(speech_start - earliest_start, max_margin)
    end_margin = min(latest_end - speech_end, max_margin)
    if not is_trimmed:
        start_margin *= rng.uniform(0.05, 0.8)
        end_margin *= rng.uniform(0.3, 0.9)
    start = int(speech_start - start_margin)
    end = int(speech_end + end_margin)
    samples = recording.samples[start * FRAME_SAMPLES : end * FRAME_SAMPLES]
    return Recording(samples, recording.targets[start:end])


def _draw_gain(samples: NDArray[np.int16], rng: Generator) -> np.float32:
    """Return a factor that scales `samples` to a random level around unit power."""
    std_db = WIDE_GAIN_STD_DB if rng.random() < WIDE_GAIN_PROBABILITY else GAIN_STD_DB
    rms = _compute_rms(samples[::POWER_STRIDE_SAMPLES].astype(np.float32))
    return np.float32(10 ** (rng.normal(0, std_db) / 20) / rms)


def _compute_rms(samples: Float32Array) -> float:
    """Return the RMS on the 16-bit scale. It is at least 1, so that silence is not amplified."""
    return float(np.sqrt(compute_power(samples) + 1))
