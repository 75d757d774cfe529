"""The front end of the `accurate` preset: Whisper's encoder and a head, on overlapping windows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from streamseg.arrays import Float32Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.features import mel
from streamseg.engine.grid import (
    FRAME_SAMPLES,
    FRAMES_PER_STEP,
    LAG_COUNT,
    STEP_SAMPLES,
    convert_to_frames,
)
from streamseg.engine.models.whisper_encoder import WhisperEncoder
from streamseg.engine.models.whisper_head import HeadOutputs, WhisperHead, prepare_inputs
from streamseg.engine.parameters import FeatureParameters, WhisperHeadParameters
from streamseg.engine.posteriors import OUTPUT_COUNT, WARD_PHONE_LAGS, Posteriors
from streamseg.settings import AccurateSettings

#: For each lag, the index among a step's latest LAG_COUNT frames. The frame at lag 0 has no output
#: yet, so that of lag 1 is repeated.
_FRAME_INDEX_BY_LAG = LAG_COUNT - np.arange(LAG_COUNT).clip(min=1)


class WhisperNetwork(NamedTuple):
    """An encoder with its head. It holds no stream's state, so streams share it."""

    parameters: WhisperHeadParameters
    encoder: WhisperEncoder
    head: WhisperHead

    @torch.no_grad()
    def compute_outputs(self, audio: Float32Array) -> HeadOutputs:
        """Return the outputs, as a batch of one, for a window of whole steps of 16 kHz `audio`."""
        samples, log_mel = (
            torch.from_numpy(array)[None].to(self.encoder.device)
            for array in prepare_inputs(audio, self.parameters)
        )
        outputs: HeadOutputs = self.head(self.encoder(samples), log_mel)
        return outputs


class Window(NamedTuple):
    """A window of 16 kHz audio. Its `output_frames` are used; the other frames are context."""

    audio: Float32Array
    output_frames: slice


class WindowSplitter:
    """Splits one stream into windows at fixed positions, whatever the size of its blocks.

    Attributes:
        delay_steps: the most steps that audio waits for its window.
    """

    def __init__(self, settings: AccurateSettings) -> None:
        self._hop_samples = _convert_to_step_samples(settings.hop)
        self._lookahead_samples = _convert_to_step_samples(settings.lookahead)
        self._required_samples = self._hop_samples + self._lookahead_samples
        window_samples = _convert_to_step_samples(settings.window)
        self._max_context_samples = window_samples - self._required_samples
        self.delay_steps = self._required_samples // STEP_SAMPLES
        # The blocks hold left context, and then the samples that have no output yet.
        self._blocks: list[Float32Array] = []
        self._context_samples = 0
        self._pending_samples = 0

    def iterate_windows(self, audio: Float32Array, *, is_final: bool) -> Iterator[Window]:
        """Take whole steps of `audio`, and yield the windows that they complete.

        With `is_final`, a last, shorter window covers whatever remains.
        """
        self._blocks.append(audio)
        self._pending_samples += len(audio)
        while self._pending_samples >= (1 if is_final else self._required_samples):
            buffered = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
            is_complete = self._pending_samples >= self._required_samples
            output_samples = self._hop_samples if is_complete else self._pending_samples
            output_end = self._context_samples + output_samples
            frames = slice(self._context_samples // FRAME_SAMPLES, output_end // FRAME_SAMPLES)
            yield Window(buffered[: output_end + self._lookahead_samples], frames)
            self._context_samples = min(output_end, self._max_context_samples)
            self._pending_samples -= output_samples
            self._blocks = [buffered[output_end - self._context_samples :]]


def _convert_to_step_samples(seconds: float) -> int:
    """Return `seconds` in samples, rounded down to whole steps."""
    return convert_to_frames(seconds) // FRAMES_PER_STEP * STEP_SAMPLES


class WhisperFrontEnd:
    """The `FrontEnd` that runs one stream through a `WhisperNetwork`, a window at a time."""

    def __init__(
        self, network: WhisperNetwork, features: FeatureParameters, settings: AccurateSettings
    ) -> None:
        self._network = network
        self._splitter = WindowSplitter(settings)
        self._audio = ContextBuffer(mel.CONTEXT_SAMPLES)
        self._normalizer_state = mel.create_normalizer_state(features)
        # A frame's outputs are its probabilities, and then its phone logits.
        self._output_size = OUTPUT_COUNT + network.parameters.phone_class_count
        self._outputs = ContextBuffer(LAG_COUNT, (self._output_size,))
        self.delay_steps = self._splitter.delay_steps

    def compute_posteriors(self, audio: Float32Array, *, is_final: bool = False) -> Posteriors:
        """Take `audio`, (steps * 320,), and return the posteriors of the windows it completes."""
        audio_blocks = [audio[:0]]
        output_blocks = [np.zeros((0, self._output_size), np.float32)]
        for window, frames in self._splitter.iterate_windows(audio, is_final=is_final):
            outputs = self._network.compute_outputs(window)
            joined = torch.cat([outputs.frame_logits.sigmoid(), outputs.phone_logits], dim=-1)
            audio_blocks.append(window[frames.start * FRAME_SAMPLES : frames.stop * FRAME_SAMPLES])
            output_blocks.append(joined[0, frames].cpu().numpy())
        completed_audio = np.concatenate(audio_blocks)
        log_mel = mel.compute_log_mel(self._audio.append(completed_audio), self._normalizer_state)
        frame_outputs = self._outputs.append(np.concatenate(output_blocks))
        recent_frames = sliding_window_view(frame_outputs, LAG_COUNT, axis=0)
        # (steps, outputs, lags), as the streaming network gives them.
        by_lag = recent_frames[FRAMES_PER_STEP::FRAMES_PER_STEP][..., _FRAME_INDEX_BY_LAG]
        probabilities = by_lag[:, :OUTPUT_COUNT].copy("C")
        phone_logits = by_lag[:, OUTPUT_COUNT:, WARD_PHONE_LAGS].swapaxes(1, 2).copy("C")
        return Posteriors(completed_audio, log_mel, probabilities, phone_logits)
