"""The streaming network: causal convolutions every 10 ms, then two LSTMs every 20 ms.

    log-mel -> entry -> residual convolutions -> layer norm -> local
    local -> lower LSTM -> upper LSTM, plus the lower's output -> context
    context -> phone logits
    local, context -> summary -> readout convolution -> frame probabilities

The training package has the same network in PyTorch, and a test compares the two.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.features import mel
from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT, SPECTRA_PER_FRAME
from streamseg.engine.jit import nogil_kernel, subroutine
from streamseg.engine.models.int8_dense import (
    PackedLayers,
    QuantizedLayer,
    apply_dense_layer,
    pack_layers,
)
from streamseg.engine.parameters import FeatureParameters, StreamingNetworkParameters
from streamseg.engine.posteriors import Posteriors
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.vector_math import copy_vector

#: In a model file: the layer norm's gains and biases, and the suffixes of a dense layer's arrays.
LAYER_NORM_KEY = "norm"
LAYER_KEY_SUFFIXES = ("weights", "scales", "biases")

# The indices of the layers, in the order of `get_layer_shapes`. An LSTM has two layers.
_ENTRY_LAYER = 0
_LOWER_LSTM_LAYER = 1
_UPPER_LSTM_LAYER = 3
_SUMMARY_LAYER = 5
_READOUT_LAYER = 6
_PROBABILITY_LAYER = 7
_PHONE_LAYER = 8
_FIRST_CONVOLUTION_LAYER = 9


class _NetworkConstants(Record):
    input_mean: np.float32
    input_std: np.float32
    activation_limit: np.float32
    phone_class_count: int


def get_layer_shapes(parameters: StreamingNetworkParameters) -> dict[str, tuple[int, int]]:
    """Return (outputs, inputs) of each dense layer, by its name in a model file."""
    channel_count = parameters.channel_count
    hidden_size = parameters.hidden_size
    local_size = FRAMES_PER_STEP * channel_count
    shapes = {
        "entry": (channel_count, SPECTRA_PER_FRAME * mel.BAND_COUNT),
        "lower_input": (4 * hidden_size, local_size),
        "lower_recurrent": (4 * hidden_size, hidden_size),
        "upper_input": (4 * hidden_size, hidden_size),
        "upper_recurrent": (4 * hidden_size, hidden_size),
        "summary": (parameters.summary_size, local_size + hidden_size),
        "readout": (hidden_size, parameters.summary_size * len(parameters.readout_taps)),
        "curves": (parameters.output_count * LAG_COUNT, hidden_size),
        "classes": (len(parameters.phone_lags) * parameters.phone_class_count, hidden_size),
    }
    for index, taps in enumerate(parameters.convolution_taps):
        shapes[f"front{index}"] = (channel_count, channel_count * len(taps))
    return shapes


def get_stored_layer(arrays: Mapping[str, np.ndarray], name: str) -> QuantizedLayer:
    """Return the dense layer `name` from a model file's arrays. Raises KeyError if it is absent."""
    return QuantizedLayer(*(arrays[f"{name}.{suffix}"] for suffix in LAYER_KEY_SUFFIXES))


def convert_layer_to_arrays(layer: QuantizedLayer, name: str) -> dict[str, np.ndarray]:
    """Return the arrays under which a model file stores `layer` as `name`."""
    keys = [f"{name}.{suffix}" for suffix in LAYER_KEY_SUFFIXES]
    return dict(zip(keys, layer, strict=True))


class StreamingNetwork:
    """The weights of a network. It holds no stream's state, so streams share it.

    Args:
        parameters: the architecture.
        arrays: the contents of the model's network file.

    Raises:
        KeyError: if an array is absent.
        ValueError: if an array's shape differs from what `parameters` state.
    """

    def __init__(
        self, parameters: StreamingNetworkParameters, arrays: Mapping[str, np.ndarray]
    ) -> None:
        layers = []
        for name, shape in get_layer_shapes(parameters).items():
            layer = get_stored_layer(arrays, name)
            _validate_shape(f"{name}.weights", layer.weights, shape)
            _validate_shape(f"{name}.scales", layer.scales, shape[:1])
            _validate_shape(f"{name}.biases", layer.biases, shape[:1])
            layers.append(layer)
        layer_norm = np.array(arrays[LAYER_NORM_KEY], np.float32, order="C")
        _validate_shape(LAYER_NORM_KEY, layer_norm, (2, FRAMES_PER_STEP * parameters.channel_count))
        constants = create_record(
            _NetworkConstants,
            input_mean=parameters.input_mean,
            input_std=parameters.input_std,
            activation_limit=parameters.activation_limit,
            phone_class_count=parameters.phone_class_count,
        )
        self.parameters = parameters
        #: The arguments of `_run_network` that all streams share.
        self.kernel_arguments = (
            get_reference(constants),
            *pack_layers(layers),
            layer_norm,
            np.array(parameters.convolution_taps),
            np.array(parameters.readout_taps),
        )

    def create_state(self) -> tuple[Float32Array, Float32Array, Float32Array]:
        """Return the convolutions', the LSTMs' and the readout's state at a stream's start."""
        parameters = self.parameters
        layer_count = len(parameters.convolution_taps)
        context_frames = max(max(taps) for taps in parameters.convolution_taps)
        return (
            np.zeros((layer_count, context_frames, parameters.channel_count), np.float32),
            np.zeros((2, 2, parameters.hidden_size), np.float32),
            np.zeros((max(parameters.readout_taps), parameters.summary_size), np.float32),
        )


def _validate_shape(name: str, array: np.ndarray, expected_shape: tuple[int, ...]) -> None:
    if array.shape != expected_shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {expected_shape}")


class StreamingFrontEnd:
    """The `FrontEnd` that runs one stream through a streaming network."""

    delay_steps = 0

    def __init__(self, network: StreamingNetwork, features: FeatureParameters) -> None:
        self._audio = ContextBuffer(mel.CONTEXT_SAMPLES)
        self._kernel_arguments = (
            get_reference(mel.create_normalizer_state(features)),
            *network.kernel_arguments,
            *network.create_state(),
        )

    def compute_posteriors(self, audio: Float32Array, *, is_final: bool = False) -> Posteriors:
        """Return the posteriors of every step of `audio`, (steps * 320,)."""
        return Posteriors(audio, *_run_network(self._audio.append(audio), *self._kernel_arguments))


@nogil_kernel
def _run_network(
    audio: Float32Array,
    normalizer_reference: Reference[mel.NormalizerState],
    constants_reference: Reference[_NetworkConstants],
    weights: NDArray[np.int8],
    scales: Float32Array,
    biases: Float32Array,
    layer_offsets: Int64Array,
    layer_norm: Float32Array,
    convolution_taps: Int64Array,
    readout_taps: Int64Array,
    convolution_states: Float32Array,
    lstm_states: Float32Array,
    readout_state: Float32Array,
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return log-mel, frame probabilities and phone logits, and update the states."""
    constants = constants_reference[0]
    # Numba's dispatcher is much slower for a tuple argument than for its arrays.
    layers = PackedLayers(weights, scales, biases, layer_offsets)
    log_mel = mel.compute_log_mel(audio, normalizer_reference[0])
    inputs = _standardize_frames(log_mel, constants.input_mean, constants.input_std)
    signal = apply_dense_layer(layers, _ENTRY_LAYER, inputs)
    for index in range(len(convolution_taps)):
        layer_index = _FIRST_CONVOLUTION_LAYER + index
        state = convolution_states[index]
        residual = _apply_convolution(layers, layer_index, signal, state, convolution_taps[index])
        _add_in_place(residual, signal)
    local = _normalize_steps(signal, layer_norm, constants.activation_limit)
    lower = _apply_lstm(layers, _LOWER_LSTM_LAYER, local, lstm_states[0])
    context = _apply_lstm(layers, _UPPER_LSTM_LAYER, lower, lstm_states[1])
    _add_in_place(lower, context)
    summary = apply_dense_layer(layers, _SUMMARY_LAYER, _concatenate_columns(local, context))
    readout = _apply_convolution(layers, _READOUT_LAYER, summary, readout_state, readout_taps)
    outputs = _split_columns(apply_dense_layer(layers, _PROBABILITY_LAYER, readout), LAG_COUNT)
    for step in range(len(outputs)):
        for output in range(outputs.shape[1]):
            for lag in range(LAG_COUNT):
                outputs[step, output, lag] = _approximate_sigmoid(outputs[step, output, lag])
    phone_logits = apply_dense_layer(layers, _PHONE_LAYER, context)
    return log_mel, outputs, _split_columns(phone_logits, constants.phone_class_count)


@subroutine
def _standardize_frames(log_mel: Float32Array, mean: np.float32, std: np.float32) -> Float32Array:
    """Return a row for each frame, holding its standardised spectra."""
    frame_count = len(log_mel) // SPECTRA_PER_FRAME
    rows = np.empty((frame_count, SPECTRA_PER_FRAME * mel.BAND_COUNT), np.float32)
    for spectrum in range(len(log_mel)):
        row = rows[spectrum // SPECTRA_PER_FRAME, spectrum % SPECTRA_PER_FRAME * mel.BAND_COUNT :]
        for band in range(mel.BAND_COUNT):
            row[band] = (log_mel[spectrum, band] - mean) / std
    return rows


@subroutine
def _apply_convolution(
    layers: PackedLayers,
    layer_index: int,
    signal: Float32Array,
    state: Float32Array,
    taps: Int64Array,
) -> Float32Array:
    """Apply a causal convolution and a ReLU. `state` holds the latest rows, and is updated."""
    row_count, channel_count = signal.shape
    stacked = np.empty((row_count, len(taps) * channel_count), np.float32)
    for row in range(row_count):
        for tap_index in range(len(taps)):
            source_row = row - taps[tap_index]
            source = signal[source_row] if source_row >= 0 else state[source_row]
            copy_vector(source, stacked[row, tap_index * channel_count :])
    for row in range(len(state)):
        source_row = row + row_count - len(state)
        copy_vector(signal[source_row] if source_row >= 0 else state[source_row], state[row])
    outputs = apply_dense_layer(layers, layer_index, stacked)
    for row in range(row_count):
        for column in range(outputs.shape[1]):
            outputs[row, column] = max(outputs[row, column], np.float32(0))
    return outputs


@subroutine
def _normalize_steps(
    signal: Float32Array, layer_norm: Float32Array, limit: np.float32
) -> Float32Array:
    """Return a row for each step, holding its frames, layer-normalised and clipped to `limit`."""
    width = layer_norm.shape[1]
    steps = np.empty((len(signal) // FRAMES_PER_STEP, width), np.float32)
    for step in range(len(steps)):
        row = steps[step]
        for frame in range(FRAMES_PER_STEP):
            copy_vector(signal[step * FRAMES_PER_STEP + frame], row[frame * signal.shape[1] :])
        total = np.float32(0)
        square_sum = np.float32(0)
        for column in range(width):
            total += row[column]
            square_sum += row[column] * row[column]
        mean = np.float32(total / width)
        gain = np.float32(1 / np.sqrt(abs(square_sum / width - mean * mean) + 1e-5))
        for column in range(width):
            value = (row[column] - mean) * gain * layer_norm[0, column] + layer_norm[1, column]
            row[column] = min(max(value, -limit), limit)
    return steps


@subroutine
def _apply_lstm(
    layers: PackedLayers, layer_index: int, signal: Float32Array, state: Float32Array
) -> Float32Array:
    """Apply an LSTM to (steps, inputs). `state` holds the hidden and cell state, and is updated."""
    hidden = state[0]
    cell = state[1]
    size = state.shape[1]
    input_terms = apply_dense_layer(layers, layer_index, signal)
    outputs = np.empty((len(signal), size), np.float32)
    for step in range(len(signal)):
        gate_sums = apply_dense_layer(layers, layer_index + 1, state[:1])
        _add_in_place(input_terms[step : step + 1], gate_sums)
        input_gate = gate_sums[0]
        forget_gate = input_gate[size:]
        cell_candidate = input_gate[2 * size :]
        output_gate = input_gate[3 * size :]
        for unit in range(size):
            retained = _approximate_sigmoid(forget_gate[unit]) * cell[unit]
            added = _approximate_sigmoid(input_gate[unit]) * _approximate_tanh(cell_candidate[unit])
            cell[unit] = retained + added
            hidden[unit] = _approximate_sigmoid(output_gate[unit]) * _approximate_tanh(cell[unit])
        copy_vector(hidden, outputs[step])
    return outputs


@subroutine
def _add_in_place(source: Float32Array, target: Float32Array) -> None:
    for row in range(len(source)):
        for column in range(source.shape[1]):
            target[row, column] += source[row, column]


@subroutine
def _concatenate_columns(left: Float32Array, right: Float32Array) -> Float32Array:
    joined = np.empty((len(left), left.shape[1] + right.shape[1]), np.float32)
    for row in range(len(joined)):
        copy_vector(left[row], joined[row])
        copy_vector(right[row], joined[row, left.shape[1] :])
    return joined


@subroutine
def _split_columns(rows: Float32Array, width: int) -> Float32Array:
    return rows.reshape((len(rows), rows.shape[1] // width, width))


@subroutine
def _approximate_tanh(value: np.float32) -> np.float32:
    """Evaluate Lambert's continued fraction, within 1e-4. Unlike libm's tanh, it vectorises."""
    f32 = np.float32
    x = min(max(value, f32(-4.97)), f32(4.97))
    square = x * x
    numerator = x * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
    denominator = f32(135135) + square * (f32(62370) + square * (f32(3150) + square * f32(28)))
    return numerator / denominator


@subroutine
def _approximate_sigmoid(value: np.float32) -> np.float32:
    half = np.float32(0.5)
    return half + half * _approximate_tanh(half * value)
