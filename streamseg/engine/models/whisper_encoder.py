"""Whisper's audio encoder (Radford et al. 2022), frozen, on windows of any length up to 30 s."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, gelu, layer_norm, linear, scaled_dot_product_attention

from streamseg.arrays import Float32Array
from streamseg.engine.features.mel import build_triangles
from streamseg.engine.grid import SAMPLE_RATE

FFT_SIZE = 400
HOP_SAMPLES = 160
BAND_COUNT = 80
#: Whisper keeps 80 dB below the loudest band.
DYNAMIC_RANGE_BELS = 8.0
ATTENTION_HEAD_SIZE = 64
#: The layers that are read by default, as fractions of the encoder's depth.
DEFAULT_LAYER_FRACTIONS = (0.25, 0.5, 0.75, 1.0)


class WhisperEncoder(nn.Module):
    """Computes the normalised outputs of several layers, concatenated, every 20 ms.

    Args:
        weights: float32 tensors on one device, by their names within the encoder.
        output_layers: the layers to read, from 1; None reads four, evenly spaced.

    Attributes:
        output_layers: the layers that are read.
        output_size: the number of outputs for each step.
        fingerprint: a sum of weights, which distinguishes encoders of the same size.
        device: where the weights are.

    Raises:
        KeyError: if `weights` lacks the first convolution or the last of `output_layers`.
    """

    def __init__(self, weights: Mapping[str, Tensor], output_layers: Sequence[int] | None) -> None:
        super().__init__()
        self._weights = weights
        self.device = weights["conv1.weight"].device
        self.fingerprint = round(weights["conv1.weight"].double().abs().sum().item(), 2)
        layer_count = sum(name.endswith("fc2.bias") for name in weights)
        default_layers = {math.ceil(layer_count * fraction) for fraction in DEFAULT_LAYER_FRACTIONS}
        self.output_layers = list(output_layers or sorted(default_layers))
        layer_size = len(weights[f"layers.{max(self.output_layers) - 1}.fc2.bias"])
        self.output_size = len(self.output_layers) * layer_size
        self._window = torch.hann_window(FFT_SIZE, device=self.device)
        self._filterbank = torch.from_numpy(_build_slaney_filterbank()).to(self.device)

    @torch.no_grad()
    def forward(self, audio: Tensor) -> Tensor:
        """Map 16 kHz `audio`, (batch, samples), to (batch, samples / 320, output_size)."""
        signal = gelu(conv1d(self._compute_log_mel(audio), *self._get_layer("conv1"), padding=1))
        signal = gelu(conv1d(signal, *self._get_layer("conv2"), stride=2, padding=1)).mT
        # Truncating the position table, instead of padding the audio to 30 s, saves most work.
        signal = signal + self._weights["embed_positions.weight"][: signal.shape[1]]
        outputs = []
        for index in range(max(self.output_layers)):
            signal = self._apply_block(signal, f"layers.{index}")
            if index + 1 in self.output_layers:
                outputs.append(layer_norm(signal, signal.shape[-1:]))
        return torch.cat(outputs, dim=-1)

    def _compute_log_mel(self, audio: Tensor) -> Tensor:
        spectra = torch.stft(audio, FFT_SIZE, HOP_SAMPLES, window=self._window, return_complex=True)
        bels = (self._filterbank @ spectra[..., :-1].abs().square()).clamp(min=1e-10).log10()
        floor = bels.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE_BELS
        return (bels.maximum(floor) + 4) / 4

    def _apply_block(self, signal: Tensor, block_name: str) -> Tensor:
        def apply_linear(name: str, inputs: Tensor) -> Tensor:
            return linear(inputs, *self._get_layer(f"{block_name}.{name}"))

        def apply_norm(name: str, inputs: Tensor) -> Tensor:
            return layer_norm(inputs, inputs.shape[-1:], *self._get_layer(f"{block_name}.{name}"))

        def split_heads(inputs: Tensor) -> Tensor:
            return torch.unflatten(inputs, -1, (-1, ATTENTION_HEAD_SIZE)).transpose(1, 2)

        normalized = apply_norm("self_attn_layer_norm", signal)
        query = split_heads(apply_linear("self_attn.q_proj", normalized))
        key = split_heads(apply_linear("self_attn.k_proj", normalized))
        value = split_heads(apply_linear("self_attn.v_proj", normalized))
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        signal = signal + apply_linear("self_attn.out_proj", attended)
        normalized = apply_norm("final_layer_norm", signal)
        return signal + apply_linear("fc2", gelu(apply_linear("fc1", normalized)))

    def _get_layer(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")


def _build_slaney_filterbank() -> Float32Array:
    """Return triangles of equal area, (bands, bins), on a scale that is linear up to 1 kHz."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, BAND_COUNT + 2)
    corners_hz = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    triangles = build_triangles(corners_hz, np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))
    widths_hz = corners_hz[2:, None] - corners_hz[:-2, None]
    return np.asarray(triangles * 2 / widths_hz, np.float32)
