"""The 8-bit layers against floating-point arithmetic."""

import numpy as np
import pytest

from streamseg.engine.jit import exact_kernel
from streamseg.engine.models.int8_dense import (
    MAX_QUANTIZED_INPUT,
    TILE_WIDTH,
    apply_dense_layer,
    pack_layers,
    quantize_layer,
)
from streamseg.engine.parameters import MAX_LAYER_INPUTS

#: (outputs, inputs): below, at and above a tile, and the most inputs that a manifest allows.
SHAPES = [
    (1, 2),
    (TILE_WIDTH, 6),
    (TILE_WIDTH + 1, 100),
    (3 * TILE_WIDTH - 2, 256),
    (5, MAX_LAYER_INPUTS),
]


@exact_kernel
def apply_layer(layers, layer_index, inputs):
    return apply_dense_layer(layers, layer_index, inputs)


def generate_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


LAYERS = [
    quantize_layer(generate_normal(0, *shape), generate_normal(1, shape[0])) for shape in SHAPES
]
PACKED_LAYERS = pack_layers(LAYERS)


@pytest.mark.parametrize("layer_index", range(len(SHAPES)))
@pytest.mark.parametrize("row_count", [0, 1, 2, 5])
def test_packed_layer_computes_the_matrix_product(layer_index, row_count):
    layer = LAYERS[layer_index]
    inputs = generate_normal(2, row_count, SHAPES[layer_index][1])
    weights = layer.weights * layer.scales[:, None].astype(float)
    error = apply_layer(PACKED_LAYERS, layer_index, inputs) - (inputs @ weights.T + layer.biases)
    # Each input is rounded by at most half of its row's quantisation step.
    input_error = abs(inputs).max(axis=1) / MAX_QUANTIZED_INPUT / 2
    assert (abs(error) <= np.outer(input_error, abs(weights).sum(axis=1)) + 1e-6).all()


def test_row_does_not_depend_on_the_other_rows():
    inputs = generate_normal(3, 5, 256) * np.float32([[1e-6], [1e6], [1], [0], [30]])
    expected = np.concatenate([apply_layer(PACKED_LAYERS, 3, row[None]) for row in inputs])
    assert np.array_equal(apply_layer(PACKED_LAYERS, 3, inputs), expected)


def test_zero_input_gives_the_biases():
    (outputs,) = apply_layer(PACKED_LAYERS, 3, np.zeros((1, 256), np.float32))
    assert np.array_equal(outputs, LAYERS[3].biases)


@pytest.mark.parametrize("sign", [1, -1])
def test_largest_sum_does_not_overflow(sign):
    ones = np.ones((2, MAX_LAYER_INPUTS), np.float32)
    layers = pack_layers([quantize_layer(ones, np.zeros(2, np.float32))])
    assert apply_layer(layers, 0, sign * ones) == pytest.approx(sign * MAX_LAYER_INPUTS)


def test_each_output_is_quantized_on_its_own_scale():
    weights = generate_normal(4, 3, 50) * np.float32([[1e-3], [0], [1e3]])
    layer = quantize_layer(weights, np.zeros(3, np.float32))
    error = abs(layer.weights * layer.scales[:, None] - weights)
    assert (error <= abs(weights).max(axis=1, keepdims=True) / 253).all()
