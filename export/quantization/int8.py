"""Matrix products in int8, arranged so that little is lost and no row depends on another.

An input is centred, given SmoothQuant scaling channel by channel (Xiao et al., 2023), and rotated in blocks by a
Hadamard matrix, which spreads an outlier over its block (QuaRot, Ashkboos et al., 2024). The weights undo all three
exactly. Only then is each token's row, and each output's column of weights, quantized on a scale of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..layers.builder import GraphBuilder, Value
from ..layers.network import MatMulBuilder
from ..layers.sparse import sparse_product

_BLOCK = 16
_FLOOR = 0.1  # of the mean variance: a channel that was constant in calibration may still vary


@dataclass
class Moments:
    """Of one product's input channels. Tokens count by direction alone, or a few huge ones would decide all."""

    weight: float = 0.0
    first: np.ndarray | float = 0.0
    second: np.ndarray | float = 0.0

    def add(self, inputs: np.ndarray) -> None:
        rows = inputs.reshape(-1, inputs.shape[-1])
        squares = np.square(rows)
        power = squares.mean(axis=1)
        weights = 1 / (power + 0.1 * np.median(power) + 1e-12)
        self.weight += float(weights.sum())
        self.first += np.einsum("t,tc->c", weights, rows).astype(np.float64)
        self.second += np.einsum("t,tc->c", weights, squares).astype(np.float64)

    def centre_and_scale(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to take from the input and divide it by, so that rounding it and `matrix` [in, out] costs least."""

        def spread(variance: np.ndarray) -> np.ndarray:
            return np.sqrt(variance + _FLOOR * variance.mean() + 1e-20)

        mean = np.asarray(self.first) / self.weight
        inputs = spread(np.maximum(np.asarray(self.second) / self.weight - mean**2, 0))
        scale = np.sqrt(inputs / spread(np.square(matrix).mean(axis=1)))
        return mean.astype(np.float32), (scale / np.median(scale)).astype(np.float32)


def hadamard(size: int) -> np.ndarray:
    """Orthogonal and symmetric. `size` is a power of two."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(math.sqrt(size))


def quantize_weights(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`matrix` [in, out] as int8, and each column's scale.

    An x86 CPU without VNNI adds the products of two neighbouring rows in 16 bits, which saturate. Their weights are
    therefore kept to a sum of 128, so that every CPU computes the same integers.
    """
    pairs = matrix[: len(matrix) // 2 * 2].reshape(-1, 2, matrix.shape[1]).sum(axis=1)
    largest = np.maximum(np.abs(matrix).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
    scale = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    return np.rint(matrix / scale).astype(np.int8), scale


class Int8MatMulBuilder(MatMulBuilder):
    """Writes each product of one graph, given the moments of their inputs in the same order.

    `token_axis` is the one of an input [a, b, channels] that is not of size 1.
    """

    def __init__(self, moments: Iterator[Moments], token_axis: int) -> None:
        self._moments, self._token_axis = moments, token_axis

    def sparse(self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None) -> Value:
        return sparse_product(g, x, matrix, bias, int8=True)

    def dense(self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None) -> Value:
        centre, scale = next(self._moments).centre_and_scale(matrix)
        rotation = hadamard(math.gcd(len(matrix), _BLOCK))
        blocks = (matrix * scale[:, None]).reshape(-1, len(rotation), matrix.shape[1])
        weights, weight_scale = quantize_weights((rotation @ blocks).reshape(matrix.shape))
        offset = centre @ matrix + (0 if bias is None else bias)

        x = g.op("Mul", g.op("Sub", x, g.constant(centre, np.float32)), g.constant(1 / scale, np.float32))
        x = g.op("MatMul", g.reshape(x, 0, 0, -1, len(rotation)), g.constant(rotation, np.float32))
        x = g.reshape(x, 0, 0, -1)
        largest = g.op("ReduceMax", g.op("Abs", x), g.constant([-1]))  # [a, b, 1]
        step = g.op("Mul", g.op("Max", largest, g.constant(1e-20, np.float32)), g.constant(1 / 127, np.float32))
        steps, zero = g.reshape(step, -1), g.constant(128, np.uint8)
        x = g.op("QuantizeLinear", x, steps, g.op("Expand", zero, g.op("Shape", steps)), axis=self._token_axis)
        scales = g.constant(1, np.float32), g.constant(weight_scale, np.float32)
        x = g.op("com.microsoft.MatMulIntegerToFloat", x, g.constant(weights, np.int8), *scales, zero)
        return g.op("Add", g.op("Mul", x, step), g.constant(offset, np.float32))
