"""A decoder-only model's embedding and head, which can be most of its weights. Tied, they are one tensor."""

import ml_dtypes
import numpy as np

from ...engine.families.architecture import Architecture
from .builder import GraphBuilder, Value
from .weights import Weights

_CANDIDATES = 16  # tokens whose logits are summed again in fp32
_ROWS_AT_ONCE = 4096


class Vocabulary:
    """Products run in `dtype`."""

    def __init__(self, graph: GraphBuilder, weights: Weights, model: Architecture, dtype: np.dtype) -> None:
        self._g, self._weights, self._model, self._dtype = graph, weights, model, dtype
        self._tables: dict[str, Value] = {}

    def stored_name(self, module: str) -> str:
        return f"{module if f'{module}.weight' in self._weights else self._model.shared_embedding}.weight"

    def _table(self, module: str) -> Value:
        """[vocabulary, hidden]"""
        if (name := self.stored_name(module)) not in self._tables:
            self._tables[name] = self._g.constant(self._weights[name], self._dtype)
        return self._tables[name]

    def embed(self, module: str, ids: Value, shared: bool) -> Value:
        """In fp32. With `shared`, the table is one that `logits` can use. Else it is as small as loses nothing."""
        g, scale = self._g, self._model.embedding_scale
        if shared:
            table, stored = self._table(module), self._dtype
        else:
            words = self._weights[self.stored_name(module)]
            stored = _smallest_type(words)
            table = g.constant(words, stored)
        x = g.op("Gather", table, ids)
        x = x if stored == np.float32 else g.cast(x, np.float32)
        return x if scale == 1 else g.op("Mul", x, g.constant(scale, np.float32))

    def logits(self, x: Value) -> Value:
        """In fp32. Half precision would round close logits to one value, so the best few are computed again."""
        g, table = self._g, self._table("lm_head")
        logits = g.op("Gemm", x, table, transB=1)
        if self._dtype == np.float32:
            return logits
        logits = g.cast(logits, np.float32)
        best = g.many(2, "TopK", logits, g.constant([_CANDIDATES]), axis=-1)[1]
        rows, states = (g.cast(value, np.float32) for value in (g.op("Gather", table, best), x))
        exact = g.op("Squeeze", g.op("MatMul", rows, g.unsqueeze(states, 2)), g.constant([2]))
        return g.op("ScatterElements", logits, best, exact, axis=1)


def _smallest_type(table: np.ndarray) -> np.dtype:
    """That holds every value exactly."""
    blocks = np.array_split(table, 1 + len(table) // _ROWS_AT_ONCE)
    for dtype in (ml_dtypes.bfloat16, np.float16):
        with np.errstate(over="ignore"):
            if all(np.array_equal(block.astype(dtype).astype(block.dtype), block) for block in blocks):
                return np.dtype(dtype)
    return np.dtype(np.float32)
