"""Writes the large products in fp32, as nodes that read their weights from the graph's data file at each use."""

from collections.abc import Sequence
from functools import cache

import ml_dtypes
import numpy as np

from ...engine.backends.sessions import WEIGHTS_INPUT
from .builder import GraphBuilder, Value
from .fused import Epilogue


class StreamedLinears:
    exact = True

    def __init__(self) -> None:
        self._file = cache(lambda g: g.input(WEIGHTS_INPUT, np.int32, [1]))

    def dense(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        return self._product(g, x, matrix.T, bias, epilogue, 1)

    sparse = dense

    def grouped(self, g: GraphBuilder, x: Value, matrices: Sequence[np.ndarray], bias: np.ndarray | None) -> Value:
        return self._product(g, x, np.concatenate([matrix.T for matrix in matrices]), bias, Epilogue(), len(matrices))

    def _product(
        self, g: GraphBuilder, x: Value, columns: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue, groups: int
    ) -> Value:
        """`columns` is [out, in]. They are stored in bf16 where that loses nothing."""
        columns = columns.astype(np.float32, copy=False)
        bits = columns.view(np.uint32)
        bf16 = not any(np.bitwise_or.reduce(some, axis=None) & 0xFFFF for some in (bits[0], bits))
        return g.op(
            "qaeval.StreamedLinear",
            *(x, self._file(g), None if bias is None else g.constant(bias, np.float32)),
            *(epilogue.factor, epilogue.residual),
            offset=g.stored(columns, ml_dtypes.bfloat16 if bf16 else np.float32),
            bf16=int(bf16),
            columns=len(columns) // groups,
            groups=groups,
            activation=epilogue.activation_number,
        )
