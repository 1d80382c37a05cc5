"""The product after T5's ReLU, on the CPU. About 97% of its input is exactly zero, and that part is never multiplied.

Tokens go in small tiles. Each multiplies only the channels that are non-zero in one of its tokens: about a third.
"""

import numpy as np

from .builder import GraphBuilder, Value

_TILE = 48
_LEVELS = 127  # of a token, so that two products cannot saturate 16 bits, whichever channels become neighbours


def sparse_product(g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, int8: bool = False) -> Value:
    """`x` [1, length, channels], which is never negative, times `matrix` [channels, out]."""
    zero, one = g.constant([0]), g.constant([1])
    x = g.op("Squeeze", x, zero)
    length = g.op("Shape", x, end=1)
    tiles = g.op("Div", g.op("Add", length, g.constant([_TILE - 1])), g.constant([_TILE]))
    always = g.constant(np.arange(len(matrix)) == 0, np.float32)  # so that no product is empty

    def tile(body: GraphBuilder, number: Value) -> Value:
        ends = (body.op("Div", body.op("Mul", n, length), tiles) for n in (number, body.op("Add", number, one)))
        rows = body.op("Slice", x, *ends, zero)
        nonzero = body.op(
            "NonZero", body.op("Add", body.op("ReduceSum", rows, zero, keepdims=0), always)
        )  # [1, nonzero]
        each_row = body.op("Concat", body.op("Shape", rows, end=1), one, axis=0)
        rows = body.op("GatherElements", rows, body.op("Expand", body.cast(nonzero, np.int32), each_row), axis=1)
        return (_in_int8 if int8 else _in_fp32)(body, rows, matrix, body.reshape(nonzero, -1))

    y = g.unsqueeze(g.stacked(g.op("Squeeze", tiles), matrix.shape[1], tile), 0)
    return y if bias is None else g.op("Add", y, g.constant(bias, np.float32))


def _in_fp32(g: GraphBuilder, rows: Value, matrix: np.ndarray, nonzero: Value) -> Value:
    return g.op("MatMul", rows, g.op("Gather", g.constant(matrix, np.float32), nonzero))


def _in_int8(g: GraphBuilder, rows: Value, matrix: np.ndarray, nonzero: Value) -> Value:
    """Zeros round exactly, so this needs none of the centring and rotation that a dense input does."""
    tiny = np.float32(1e-20)
    columns = np.sqrt(np.square(matrix).mean(axis=0)) + tiny
    smoothing = np.sqrt(np.square(matrix / columns).mean(axis=1)) + tiny
    smoothed = matrix / smoothing[:, None]
    weight_scale = np.abs(smoothed).max(axis=0) / 127 + tiny
    weights = g.op("Gather", g.constant(np.rint(smoothed / weight_scale), np.int8), nonzero)

    rows = g.op("Mul", rows, g.op("Gather", g.constant(smoothing, np.float32), nonzero))
    largest = g.op("Max", g.op("ReduceMax", rows, g.constant([1])), g.constant(tiny, np.float32))
    step = g.op("Mul", largest, g.constant(1 / _LEVELS, np.float32))
    rows = g.op("QuantizeLinear", rows, g.reshape(step, -1), axis=0)
    scales = g.constant(1, np.float32), g.constant(weight_scale, np.float32)
    return g.op("Mul", g.op("com.microsoft.MatMulIntegerToFloat", rows, weights, *scales), step)
