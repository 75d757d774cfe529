"""The small network on Whisper's encoder that locates boundaries.

The encoder's 20 ms steps are too coarse alone, so the head also reads log-mel every 10 ms. It
combines the two at 20 ms, and refines the result at 10 ms.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from streamseg.arrays import Float32Array
from streamseg.engine.features import mel
from streamseg.engine.grid import FRAMES_PER_STEP, HOP_SAMPLES, SPECTRA_PER_FRAME, WINDOW_SAMPLES
from streamseg.engine.parameters import WhisperHeadParameters
from streamseg.engine.posteriors import OUTPUT_COUNT, WORD_POSITION_COUNT

DROPOUT_PROBABILITY = 0.1

#: The name in a model file of each submodule whose attribute is named otherwise.
_STORED_NAMES = {
    "convolution": "mix",
    "encoder_projection": "entry",
    "spectrum_layers": "spectrum",
    "downsampling": "down",
    "upsampling": "up",
    "step_layers": "coarse",
    "frame_layers": "fine",
    "frame_output": "curves",
    "phone_output": "phones",
    "phone_position_output": "places",
    "word_output": "words",
}


class HeadInputs(NamedTuple):
    """One window of audio, as the encoder and the head read it.

    Attributes:
        audio: (samples,), at a fixed RMS.
        log_mel: (frames, 2 * bands), standardised.
    """

    audio: Float32Array
    log_mel: Float32Array


class HeadOutputs(NamedTuple):
    """The head's outputs for a batch of windows.

    Attributes:
        frame_logits: (batch, frames, outputs).
        phone_logits: (batch, frames, phone classes).
        context: (batch, steps, step channels), the input of the auxiliary outputs.
    """

    frame_logits: Tensor
    phone_logits: Tensor
    context: Tensor


def prepare_inputs(audio: Float32Array, parameters: WhisperHeadParameters) -> HeadInputs:
    """Return the inputs for one window of whole steps of 16 kHz `audio`."""
    rms = np.sqrt(np.square(audio, dtype=float).mean() + 1e-20)
    audio = audio * np.float32(parameters.input_rms / rms)
    power = mel.compute_mel_power(np.pad(audio, (1 + WINDOW_SAMPLES // 2, HOP_SAMPLES)))
    relative_power = power / (power.mean() + np.float32(mel.MIN_MEAN_POWER))
    log_mel = np.log(relative_power + np.float32(parameters.log_floor))
    frames = log_mel.reshape(-1, SPECTRA_PER_FRAME * mel.BAND_COUNT)
    standardized = (frames - np.float32(parameters.input_mean)) / np.float32(parameters.input_std)
    return HeadInputs(audio, standardized)


class _ResidualConvolution(nn.Module):
    def __init__(self, channel_count: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channel_count)
        self.convolution = nn.Conv1d(
            channel_count, channel_count, 3, padding="same", dilation=dilation
        )

    def forward(self, signal: Tensor) -> Tensor:
        return signal + gelu(self.convolution(self.norm(signal).mT).mT)


def _build_residual_layers(channel_count: int, *dilations: int) -> list[nn.Module]:
    return [_ResidualConvolution(channel_count, dilation) for dilation in dilations]


class WhisperHead(nn.Module):
    """Maps an encoder's outputs and log-mel to logits for each frame.

    `phone_position_output` and `word_output` are auxiliary: training and labelling apply them to
    `HeadOutputs.context`.

    Args:
        parameters: the architecture.
        encoder_output_size: the number of encoder outputs for each step.
    """

    def __init__(self, parameters: WhisperHeadParameters, encoder_output_size: int) -> None:
        super().__init__()
        step_channels = parameters.step_channel_count
        frame_channels = parameters.frame_channel_count
        phone_class_count = parameters.phone_class_count
        self.dropout = nn.Dropout1d(DROPOUT_PROBABILITY)
        self.encoder_projection = nn.Linear(encoder_output_size, step_channels)
        self.spectrum_layers = nn.Sequential(
            nn.Linear(SPECTRA_PER_FRAME * mel.BAND_COUNT, frame_channels),
            *_build_residual_layers(frame_channels, 1, 1),
        )
        self.downsampling = nn.Linear(FRAMES_PER_STEP * frame_channels, step_channels)
        self.upsampling = nn.Linear(step_channels, FRAMES_PER_STEP * frame_channels)
        self.step_layers = nn.Sequential(
            *_build_residual_layers(step_channels, 1, 2, 4), nn.LayerNorm(step_channels)
        )
        self.frame_layers = nn.Sequential(
            *_build_residual_layers(frame_channels, 1, 2, 1), nn.LayerNorm(frame_channels)
        )
        self.frame_output = nn.Linear(frame_channels, OUTPUT_COUNT)
        self.phone_output = nn.Linear(frame_channels, phone_class_count)
        self.phone_position_output = nn.Linear(
            step_channels, phone_class_count * WORD_POSITION_COUNT
        )
        self.word_output = nn.Linear(step_channels, parameters.word_class_count)

    def forward(self, encoded: Tensor, log_mel: Tensor) -> HeadOutputs:
        """Run on `encoded`, (batch, steps, inputs), and `log_mel`, (batch, frames, 2 * bands)."""
        spectrum = self.spectrum_layers(log_mel)
        spectrum_by_step = spectrum.reshape(*encoded.shape[:2], -1)
        projected = self.encoder_projection(self.dropout(encoded.mT).mT)
        context = self.step_layers(projected + self.downsampling(spectrum_by_step))
        refined = self.frame_layers(spectrum + self.upsampling(context).reshape(spectrum.shape))
        return HeadOutputs(self.frame_output(refined), self.phone_output(refined), context)

    def get_stored_tensors(self) -> dict[str, Tensor]:
        """Return the weights by their names in a model file. They share the head's memory."""
        return {
            ".".join(_STORED_NAMES.get(part, part) for part in name.split(".")): tensor
            for name, tensor in self.state_dict().items()
        }

    def load_stored_tensors(self, stored_tensors: Mapping[str, Tensor]) -> None:
        """Copy in weights that are named as `get_stored_tensors` names them.

        Raises:
            ValueError: if a tensor is absent, unexpected, or of another shape.
        """
        tensors = self.get_stored_tensors()
        for name in sorted(tensors.keys() | stored_tensors.keys()):
            shape = tuple(stored_tensors[name].shape) if name in stored_tensors else None
            expected_shape = tuple(tensors[name].shape) if name in tensors else None
            if shape != expected_shape:
                raise ValueError(f"{name} has shape {shape}, expected {expected_shape}")
        with torch.no_grad():
            for name, tensor in tensors.items():
                tensor.copy_(stored_tensors[name])
