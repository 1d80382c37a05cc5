"""Writes a large product, with its epilogue, as one node of qaeval's kernels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..layers.builder import GraphBuilder, Value
from ..layers.fused import Epilogue
from .int8 import Moments, hadamard
from .packing import BLOCK, SMALL, Packed, pack_int8, pack_int16, pack_sparse, padded

_ROTATION = 256  # channels, at most


def _inputs(
    g: GraphBuilder, x: Value, packed: Packed, bias: np.ndarray | None, epilogue: Epilogue
) -> list[Value | None]:
    bias = np.zeros_like(packed.steps) if bias is None else np.pad(bias, (0, len(packed.steps) - len(bias)))
    constants = g.constant(packed.weights, packed.weights.dtype), g.constant(packed.steps, np.float32)
    return [x, *constants, g.constant(bias, np.float32), epilogue.factor, epilogue.residual]


class Int16Linears:
    exact = False

    def dense(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        inputs = _inputs(g, x, pack_int16(matrix, SMALL), bias, epilogue)
        activation = epilogue.activation_number
        return g.op("qaeval.Int16Linear", *inputs, columns=matrix.shape[1], activation=activation, small=1)

    def sparse(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        return g.op("qaeval.SparseLinear", *_inputs(g, x, pack_sparse(matrix), bias, epilogue), columns=matrix.shape[1])

    def grouped(self, g: GraphBuilder, x: Value, matrices: Sequence[np.ndarray], bias: np.ndarray | None) -> Value:
        parts, columns = [pack_int16(matrix) for matrix in matrices], matrices[0].shape[1]
        packed = Packed(np.concatenate([p.weights for p in parts]), np.concatenate([p.steps for p in parts]))
        bias = None if bias is None else padded(bias.reshape(-1, columns), 1, len(parts[0].steps)).ravel()
        inputs = _inputs(g, x, packed, bias, Epilogue())
        return g.op("qaeval.Int16Linear", *inputs, columns=columns, groups=len(matrices))


class Int8Linears(Int16Linears):
    """The dense products of one graph, given the moments of their inputs in the same order. The rest stay in int16."""

    def __init__(self, moments: Iterator[Moments]) -> None:
        self._moments = moments

    def dense(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        centre, scale = next(self._moments).centre_and_scale(matrix)
        scaled = padded(matrix * scale[:, None], BLOCK, 1)
        size = math.gcd(len(scaled), _ROTATION)
        # The kernel's rotation is not normalized, so the weights are divided by its gain.
        rotated = hadamard(size) / np.float32(math.sqrt(size)) @ scaled.reshape(-1, size, matrix.shape[1])
        packed = pack_int8(rotated.reshape(scaled.shape))
        return g.op(
            "qaeval.Int8Linear",
            *_inputs(g, x, packed, centre @ matrix + (0 if bias is None else bias), epilogue),
            g.constant(packed.offsets, np.int32),
            *(g.constant(padded(values, BLOCK), np.float32) for values in (centre, 1 / scale)),
            columns=matrix.shape[1],
            activation=epilogue.activation_number,
            rotation=size,
        )
