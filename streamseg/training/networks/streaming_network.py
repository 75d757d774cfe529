"""The streaming network in PyTorch. `engine.models.streaming` describes it, and runs it live."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT
from streamseg.engine.models.int8_dense import quantize_layer
from streamseg.engine.models.streaming import (
    LAYER_NORM_KEY,
    convert_layer_to_arrays,
    get_layer_shapes,
    get_stored_layer,
)
from streamseg.engine.parameters import StreamingNetworkParameters

DROPOUT_PROBABILITY = 0.1
#: Each of the two LSTMs has a hidden state and a cell state.
LSTM_STATE_COUNT = 4

#: Each convolution's latest inputs, the readout's, and each LSTM's hidden and cell state. Axis 1 of
#: every tensor is the stream.
type NetworkState = list[Tensor]


class NetworkOutputs(NamedTuple):
    """The network's outputs for a batch of streams.

    Attributes:
        frame_logits: (steps, streams, outputs, lags).
        phone_logits: (steps, streams, phone lags, phone classes).
        context: (steps, streams, hidden size), the input of the auxiliary outputs.
    """

    frame_logits: Tensor
    phone_logits: Tensor
    context: Tensor


class _CausalConvolution(nn.Module):
    """A convolution and a ReLU over (time, streams, channels), which reads `taps` rows back."""

    def __init__(self, weight_shape: tuple[int, int], taps: Sequence[int]) -> None:
        super().__init__()
        self._taps = taps
        self._context_length = max(taps)
        self.linear = _build_linear_layer(weight_shape)

    def create_state(self, batch_size: int) -> Tensor:
        channel_count = self.linear.in_features // len(self._taps)
        return torch.zeros(self._context_length, batch_size, channel_count)

    def forward(self, signal: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and the new state. `state` holds the rows before `signal`."""
        history = torch.cat([state, signal])
        delayed_signals = [
            history[self._context_length - tap : -tap] if tap else signal for tap in self._taps
        ]
        return self.linear(torch.cat(delayed_signals, dim=-1)).relu(), history[len(signal) :]


def _build_linear_layer(weight_shape: tuple[int, int]) -> nn.Linear:
    output_count, input_count = weight_shape
    return nn.Linear(input_count, output_count)


class TrainableNetwork(nn.Module):
    """A streaming network with the architecture of `parameters`, and random initial weights."""

    def __init__(self, parameters: StreamingNetworkParameters) -> None:
        super().__init__()
        self._architecture = parameters
        shapes = get_layer_shapes(parameters)
        local_size = FRAMES_PER_STEP * parameters.channel_count
        # This order determines the initial weights, and the layout of the optimizer's saved state.
        self.entry = _build_linear_layer(shapes["entry"])
        self.summary = _build_linear_layer(shapes["summary"])
        self.frame_output = _build_linear_layer(shapes["curves"])
        self.phone_output = _build_linear_layer(shapes["classes"])
        self.convolutions = nn.ModuleList(
            _CausalConvolution(shapes[f"front{index}"], taps)
            for index, taps in enumerate(parameters.convolution_taps)
        )
        self.layer_norm = nn.LayerNorm(local_size)
        self.lower_lstm = nn.LSTM(local_size, parameters.hidden_size)
        self.upper_lstm = nn.LSTM(parameters.hidden_size, parameters.hidden_size)
        self.readout = _CausalConvolution(shapes["readout"], parameters.readout_taps)

    def create_state(self, batch_size: int) -> NetworkState:
        """Return the state at the start of `batch_size` streams."""
        convolution_states = [
            module.create_state(batch_size)
            for module in self.modules()
            if isinstance(module, _CausalConvolution)
        ]
        hidden_size = self._architecture.hidden_size
        lstm_states = [torch.zeros(1, batch_size, hidden_size) for _ in range(LSTM_STATE_COUNT)]
        return convolution_states + lstm_states

    def forward(self, log_mel: Tensor, state: NetworkState) -> tuple[NetworkOutputs, NetworkState]:
        """Run on `log_mel`, (frames, streams, 2 * bands); return the outputs and the new state."""
        *convolution_states, readout_state = state[:-LSTM_STATE_COUNT]
        lower_hidden, lower_cell, upper_hidden, upper_cell = state[-LSTM_STATE_COUNT:]
        local, convolution_states = self._compute_local_features(log_mel, convolution_states)
        lower, lower_state = self.lower_lstm(self._apply_dropout(local), (lower_hidden, lower_cell))
        upper, upper_state = self.upper_lstm(self._apply_dropout(lower), (upper_hidden, upper_cell))
        context = self._apply_dropout(lower + upper)
        summary = self.summary(torch.cat([local, context], dim=-1))
        readout, readout_state = self.readout(summary, readout_state)
        phone_class_count = self._architecture.phone_class_count
        outputs = NetworkOutputs(
            frame_logits=self.frame_output(readout).unflatten(-1, (-1, LAG_COUNT)),
            phone_logits=self.phone_output(context).unflatten(-1, (-1, phone_class_count)),
            context=context,
        )
        return outputs, [*convolution_states, readout_state, *lower_state, *upper_state]

    @torch.no_grad()
    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights as a model's network file stores them, quantized to 8 bits."""
        layer_norm = torch.stack([self.layer_norm.weight, self.layer_norm.bias])
        arrays = {LAYER_NORM_KEY: layer_norm.numpy()}
        for name, (weights, biases) in self._get_dense_layers().items():
            arrays |= convert_layer_to_arrays(quantize_layer(weights.numpy(), biases.numpy()), name)
        return arrays

    @torch.no_grad()
    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Copy in the weights of a model's network file.

        The file may have fewer outputs or phone lags; the others keep their current weights.

        Raises:
            KeyError: if an array is absent.
        """
        norm_gains, norm_biases = arrays[LAYER_NORM_KEY]
        self.layer_norm.weight.copy_(torch.from_numpy(norm_gains))
        self.layer_norm.bias.copy_(torch.from_numpy(norm_biases))
        for name, (weights, biases) in self._get_dense_layers().items():
            layer = get_stored_layer(arrays, name)
            output_count = len(layer.biases)
            weights[:output_count] = torch.from_numpy(layer.weights * layer.scales[:, None])
            biases[:output_count] = torch.from_numpy(layer.biases)

    def _compute_local_features(
        self, log_mel: Tensor, states: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return (steps, streams, 2 * channels), and the convolutions' new states."""
        architecture = self._architecture
        signal = self.entry((log_mel - architecture.input_mean) / architecture.input_std)
        new_states = []
        for convolution, state in zip(self.convolutions, states, strict=True):
            residual, new_state = convolution(signal, state)
            signal = signal + residual
            new_states.append(new_state)
        frames_of_steps = [signal[offset::FRAMES_PER_STEP] for offset in range(FRAMES_PER_STEP)]
        normalized = self.layer_norm(torch.cat(frames_of_steps, dim=-1))
        limit = architecture.activation_limit
        return normalized.clamp(-limit, limit), new_states

    def _get_dense_layers(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Return each dense layer's weights and biases, by its name in a model file."""
        linear_paths = {
            "entry": "entry",
            "summary": "summary",
            "curves": "frame_output",
            "classes": "phone_output",
        }
        for index in range(len(self.convolutions)):
            linear_paths[f"front{index}"] = f"convolutions.{index}.linear"
        linear_paths["readout"] = "readout.linear"
        layers: dict[str, tuple[Tensor, Tensor]] = {
            name: (self.get_parameter(f"{path}.weight"), self.get_parameter(f"{path}.bias"))
            for name, path in linear_paths.items()
        }
        for name, lstm in (("lower", self.lower_lstm), ("upper", self.upper_lstm)):
            input_weights, recurrent_weights, input_biases, recurrent_biases = lstm.parameters()
            layers[f"{name}_input"] = (input_weights, input_biases)
            layers[f"{name}_recurrent"] = (recurrent_weights, recurrent_biases)
        return layers

    def _apply_dropout(self, signal: Tensor) -> Tensor:
        """Use one mask for all time steps, which makes the random draws negligible in cost."""
        if not self.training:
            return signal
        return signal * torch.dropout(torch.ones_like(signal[:1]), DROPOUT_PROBABILITY, train=True)
