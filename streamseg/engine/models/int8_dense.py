"""Dense layers with 8-bit weights.

With one or two rows a call, the cost is in reading the weights, so they are kept small enough for
the CPU cache. Each input row is quantised to 16 bits on its own scale, and the sums are exact
integers, so a row's result cannot depend on the other rows in its call.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import void
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.jit import subroutine

#: Outputs that are accumulated together. Two tiles of sums fill half of AVX2's registers.
TILE_WIDTH = 32
MAX_QUANTIZED_WEIGHT = 127
#: With this range of inputs, a sum of 2,048 products stays within 32 bits.
MAX_QUANTIZED_INPUT = 8191

_CACHE_LINE_BYTES = 64


class QuantizedLayer(NamedTuple):
    """Computes `inputs @ (weights * scales[:, None]).T + biases`.

    Attributes:
        weights: (outputs, inputs), for an even number of inputs.
        scales: (outputs,).
        biases: (outputs,).
    """

    weights: NDArray[np.int8]
    scales: Float32Array
    biases: Float32Array


class PackedLayers(NamedTuple):
    """Several layers in four arrays, which makes them cheap to pass to a kernel.

    Attributes:
        weights: each row interleaves the weights of two adjacent inputs for one tile of outputs.
        scales: of all layers' outputs, concatenated.
        biases: likewise.
        layer_offsets: (layers, 3): the first row in `weights`, the first index in `scales`, and
            the number of outputs.
    """

    weights: NDArray[np.int8]
    scales: Float32Array
    biases: Float32Array
    layer_offsets: Int64Array


def quantize_layer(weights: Float32Array, biases: Float32Array) -> QuantizedLayer:
    """Round `weights`, (outputs, inputs), to 8 bits, with a scale for each output."""
    scales = np.abs(weights).max(axis=1) / MAX_QUANTIZED_WEIGHT + np.float32(1e-12)
    return QuantizedLayer(np.round(weights / scales[:, None]).astype(np.int8), scales, biases)


def pack_layers(layers: Sequence[QuantizedLayer]) -> PackedLayers:
    """Return `layers` in the memory layout that `apply_dense_layer` reads."""
    blocks = []
    layer_offsets = []
    row_count = 0
    total_output_count = 0
    for layer in layers:
        output_count, input_count = layer.weights.shape
        padded = np.pad(layer.weights, ((0, -output_count % (2 * TILE_WIDTH)), (0, 0)))
        tiles = padded.reshape(-1, TILE_WIDTH, input_count // 2, 2)
        blocks.append(tiles.swapaxes(1, 2).reshape(-1, 2 * TILE_WIDTH))
        layer_offsets.append((row_count, total_output_count, output_count))
        row_count += len(blocks[-1])
        total_output_count += output_count
    # The rows are aligned, because a load that crosses two cache lines is slower.
    byte_count = row_count * 2 * TILE_WIDTH
    storage = np.empty(byte_count + _CACHE_LINE_BYTES, np.int8)
    start = -storage.ctypes.data % _CACHE_LINE_BYTES
    weights = storage[start : start + byte_count].reshape(row_count, -1)
    np.concatenate(blocks, out=weights)
    scales = np.concatenate([layer.scales for layer in layers], dtype=np.float32)
    biases = np.concatenate([layer.biases for layer in layers], dtype=np.float32)
    return PackedLayers(weights, scales, biases, np.array(layer_offsets))


def _build_product_intrinsic(row_count: int, tile_count: int) -> Any:
    """Return an intrinsic `(weights, inputs, sums)` that multiplies rows of inputs by tiles.

    Numba's loop vectoriser reaches half this speed, because it does not keep a tile of sums in
    registers. The vector IR is portable: LLVM selects each processor's instructions.
    """

    def get_vector_type(bit_count: int, length: int) -> Any:
        return ir.VectorType(ir.IntType(bit_count), length)

    weight_row_type = get_vector_type(8, 2 * TILE_WIDTH)
    input_pair_type = get_vector_type(16, 2)
    products_type = get_vector_type(32, 2 * TILE_WIDTH)
    sums_type = get_vector_type(32, TILE_WIDTH)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        weights, inputs, sums = (
            context.make_array(array_type)(context, builder, argument)
            for array_type, argument in zip(signature.args, arguments, strict=True)
        )
        weight_row_count = builder.extract_value(weights.shape, 0)
        index_type = weight_row_count.type
        pair_count = builder.udiv(weight_row_count, index_type(tile_count))

        def get_address(array: Any, row: Any, element_type: Any, index: Any) -> Any:
            byte_offset = builder.mul(builder.extract_value(array.strides, 0), row)
            start = cgutils.pointer_add(builder, array.data, byte_offset, element_type.as_pointer())
            return builder.gep(start, [index])

        def select_elements(vector: Any, indices: Sequence[int]) -> Any:
            mask = get_vector_type(32, len(indices))(list(indices))
            return builder.shuffle_vector(vector, vector, mask)

        accumulators = {
            tile_and_row: cgutils.alloca_once_value(builder, sums_type(None))
            for tile_and_row in itertools.product(range(tile_count), range(row_count))
        }
        with cgutils.for_range(builder, pair_count) as loop:
            for (tile, row), accumulator in accumulators.items():
                first_weight_row = builder.mul(pair_count, index_type(tile))
                weight_address = get_address(weights, first_weight_row, weight_row_type, loop.index)
                weight_row = builder.load(weight_address, align=1)
                input_address = get_address(inputs, index_type(row), input_pair_type, loop.index)
                input_pair = builder.load(input_address, align=2)
                products = builder.mul(
                    builder.sext(weight_row, products_type),
                    builder.sext(select_elements(input_pair, [0, 1] * TILE_WIDTH), products_type),
                )
                pair_sums = builder.add(
                    select_elements(products, range(0, 2 * TILE_WIDTH, 2)),
                    select_elements(products, range(1, 2 * TILE_WIDTH, 2)),
                )
                builder.store(builder.add(builder.load(accumulator), pair_sums), accumulator)
        for (tile, row), accumulator in accumulators.items():
            sums_address = get_address(sums, index_type(row), sums_type, index_type(tile))
            builder.store(builder.load(accumulator), sums_address, align=4)

    return intrinsic(lambda _, weights, inputs, sums: (void(weights, inputs, sums), generate_code))


_multiply_one_row = _build_product_intrinsic(row_count=1, tile_count=2)
_multiply_two_rows = _build_product_intrinsic(row_count=2, tile_count=1)


@subroutine
def apply_dense_layer(layers: PackedLayers, layer_index: int, inputs: Float32Array) -> Float32Array:
    """Map `inputs`, (rows, inputs), through one of `layers` to (rows, outputs)."""
    offsets = layers.layer_offsets[layer_index]
    output_count = offsets[2]
    row_count = len(inputs)
    pair_count = inputs.shape[1] // 2
    quantized, input_scales = quantize_rows(inputs)
    sums = np.empty((row_count, output_count + -output_count % (2 * TILE_WIDTH)), np.int32)
    for column in range(0, output_count, 2 * TILE_WIDTH):
        first_weight_row = offsets[0] + column // TILE_WIDTH * pair_count
        tiles = layers.weights[first_weight_row : first_weight_row + 2 * pair_count]
        for row in range(0, row_count - 1, 2):
            _multiply_two_rows(tiles[:pair_count], quantized[row:], sums[row:, column:])
            _multiply_two_rows(
                tiles[pair_count:], quantized[row:], sums[row:, column + TILE_WIDTH :]
            )
        if row_count % 2:
            _multiply_one_row(tiles, quantized[row_count - 1 :], sums[row_count - 1 :, column:])
    scales = layers.scales[offsets[1] :]
    biases = layers.biases[offsets[1] :]
    outputs = np.empty((row_count, output_count), np.float32)
    for row in range(row_count):
        for column in range(output_count):
            scale = scales[column] * input_scales[row]
            outputs[row, column] = np.float32(sums[row, column]) * scale + biases[column]
    return outputs


@subroutine
def quantize_rows(inputs: Float32Array) -> tuple[NDArray[np.int16], Float32Array]:
    """Return `inputs`, (rows, inputs), as integers, and the scale of each row, (rows,)."""
    quantized = np.empty(inputs.shape, np.int16)
    scales = np.empty(len(inputs), np.float32)
    # Without their sign bits, floats order as integers do, and an integer maximum vectorises.
    input_bits = inputs.view(np.int32)
    scale_bits = scales.view(np.int32)
    for row in range(len(inputs)):
        peak_bits = np.int32(0)
        for column in range(inputs.shape[1]):
            peak_bits = max(peak_bits, np.int32(input_bits[row, column] & 0x7FFFFFFF))
        scale_bits[row] = peak_bits
        scales[row] = scales[row] / MAX_QUANTIZED_INPUT + 1e-20
        gain = np.float32(1) / scales[row]
        for column in range(inputs.shape[1]):
            quantized[row, column] = np.int32(np.rint(inputs[row, column] * gain))
    return quantized, scales
