"""CPU time of the engine's vectorized int8 dense kernel, beside plain Numba loops.

Each step applies every layer of the bundled network in turn, so that the weights compete for the
CPU cache as they do in the engine. The weights and inputs are random.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numba
import numpy as np

from benchmarks.support.tables import Row, print_table
from benchmarks.support.timing import measure_time
from streamseg import preset_settings
from streamseg.arrays import Float32Array
from streamseg.engine.models.int8_dense import (
    PackedLayers,
    QuantizedLayer,
    apply_dense_layer,
    pack_layers,
    quantize_layer,
    quantize_rows,
)
from streamseg.engine.models.streaming import get_layer_shapes
from streamseg.model.loading import load_model
from streamseg.model.manifest import StreamingManifest

ROWS_PER_CALL = (1, 2, 100)
#: The rows that each timed run passes through every layer.
TOTAL_ROW_COUNT = 400
ROUND_COUNT = 5
UNROLL_FACTOR = 4


@numba.njit
def apply_layer_scalar(layer: QuantizedLayer, inputs: Float32Array) -> Float32Array:
    """Apply `layer` to `inputs`, shaped (rows, inputs), one dot product at a time."""
    weights, scales, biases = layer
    quantized, input_scales = quantize_rows(inputs)
    outputs = np.empty((len(inputs), len(weights)), np.float32)
    for column in range(len(weights)):
        for row in range(len(inputs)):
            # Numba widens integers to 64 bits unless each result is narrowed again.
            total = np.int32(0)
            for index in range(weights.shape[1]):
                total = np.int32(total + np.int32(weights[column, index] * quantized[row, index]))
            scale = scales[column] * input_scales[row]
            outputs[row, column] = np.float32(total) * scale + biases[column]
    return outputs


@numba.njit
def apply_layer_unrolled(layer: QuantizedLayer, inputs: Float32Array) -> Float32Array:
    """Compute `apply_layer_scalar` with four outputs sharing each load of an input."""
    weights, scales, biases = layer
    quantized, input_scales = quantize_rows(inputs)
    outputs = np.empty((len(inputs), len(weights)), np.float32)
    for first_column in range(0, len(weights), UNROLL_FACTOR):
        for row in range(len(inputs)):
            total_0 = np.int32(0)
            total_1 = np.int32(0)
            total_2 = np.int32(0)
            total_3 = np.int32(0)
            for index in range(weights.shape[1]):
                value = quantized[row, index]
                total_0 = np.int32(total_0 + np.int32(weights[first_column, index] * value))
                total_1 = np.int32(total_1 + np.int32(weights[first_column + 1, index] * value))
                total_2 = np.int32(total_2 + np.int32(weights[first_column + 2, index] * value))
                total_3 = np.int32(total_3 + np.int32(weights[first_column + 3, index] * value))
            for column, total in enumerate((total_0, total_1, total_2, total_3), first_column):
                scale = scales[column] * input_scales[row]
                outputs[row, column] = np.float32(total) * scale + biases[column]
    return outputs


@numba.njit
def run_vectorized_kernel(
    layers: PackedLayers, inputs: tuple[Float32Array, ...], step_count: int
) -> list[Float32Array]:
    """Apply each layer to its input `step_count` times, and return the last outputs."""
    for _ in range(step_count):
        outputs = [apply_dense_layer(layers, index, rows) for index, rows in enumerate(inputs)]
    return outputs


@numba.njit
def run_loop_kernel(
    apply_layer: Callable[[QuantizedLayer, Float32Array], Float32Array],
    layers: tuple[QuantizedLayer, ...],
    inputs: tuple[Float32Array, ...],
    step_count: int,
) -> list[Float32Array]:
    """Compute `run_vectorized_kernel` with `apply_layer`."""
    for _ in range(step_count):
        outputs = [apply_layer(layers[index], rows) for index, rows in enumerate(inputs)]
    return outputs


def build_random_layers(rng: np.random.Generator) -> tuple[QuantizedLayer, ...]:
    """Return layers of the network's sizes, with outputs rounded up to `UNROLL_FACTOR`."""
    layers = []
    manifest = load_model(preset_settings()).manifest
    assert isinstance(manifest, StreamingManifest)
    for output_count, input_count in get_layer_shapes(manifest.network).values():
        padded_output_count = output_count + -output_count % UNROLL_FACTOR
        weights = rng.standard_normal((padded_output_count, input_count), np.float32)
        biases = rng.standard_normal(padded_output_count, np.float32)
        layers.append(quantize_layer(weights, biases))
    return tuple(layers)


def generate_rows() -> Iterator[Row]:
    """Yield each kernel's cost for each of `ROWS_PER_CALL`.

    Raises:
        AssertionError: if the kernels' outputs are not identical.
    """
    rng = np.random.default_rng(0)
    layers = build_random_layers(rng)
    for row_count in ROWS_PER_CALL:
        inputs = tuple(
            rng.standard_normal((row_count, layer.weights.shape[1]), np.float32) for layer in layers
        )
        step_count = TOTAL_ROW_COUNT // row_count
        workloads = [
            partial(run_vectorized_kernel, pack_layers(layers), inputs, step_count),
            partial(run_loop_kernel, apply_layer_scalar, layers, inputs, step_count),
            partial(run_loop_kernel, apply_layer_unrolled, layers, inputs, step_count),
        ]
        expected_outputs = workloads[0]()
        cells: Row = [row_count]
        for workload in workloads:
            np.testing.assert_equal(workload(), expected_outputs)
            cpu_seconds = min(measure_time(workload) for _ in range(ROUND_COUNT))
            cells.append(f"{1e6 * cpu_seconds / TOTAL_ROW_COUNT:.1f}")
        yield cells


def main() -> None:
    """Print the table."""
    header = ["Rows per call", "Vectorized kernel", "Scalar loop", "Loop unrolled by four"]
    print_table("The network's dense layers: CPU µs per row", header, generate_rows())


if __name__ == "__main__":
    main()
