"""Span search and argmax as graph nodes, so that the host never searches.

All in fp32. The host's versions are in `engine/backends/search.py`.
"""

import numpy as np

from ...engine.types import MAX_MARGIN
from .builder import GraphBuilder, Value

_NEVER = -1e9


def _top(g: GraphBuilder, scores: Value) -> Value:
    """The largest of each row, as [rows, 1]. On CUDA, ReduceMax would need cuDNN."""
    return g.many(2, "TopK", scores, g.constant([1]), axis=-1)[0]


def _top_two(g: GraphBuilder, scores: Value) -> tuple[Value, Value, Value]:
    """The best score of each row, its index, and the second best score: each [rows, 1]."""
    values, indices = g.many(2, "TopK", scores, g.constant([2]), axis=-1)
    best, second = g.split(values, 2)
    return best, g.op("Gather", indices, g.constant([0]), axis=1), second


def _log_sum_exp(g: GraphBuilder, logits: Value, top: Value) -> Value:
    """A NaN or an infinity anywhere reaches the result, which is how the host learns of it."""
    total = g.op("ReduceSum", g.op("Exp", g.op("Sub", logits, top)), g.constant([1]))
    return g.op("Add", top, g.op("Log", total))


def _capped(g: GraphBuilder, margin: Value) -> Value:
    return g.op("Min", margin, g.constant(MAX_MARGIN, np.float32))


def add_span_search(g: GraphBuilder, logits: Value, positions: Value, first: Value, stop: Value) -> None:
    """`logits` is [rows, width, 2]; `first` and `stop` [rows, 1] bound the context.

    Adds the input `band`: 0, 1, 2 and so on, one for each length that a span may have, and at most `width` of them.
    """
    band = g.cast(g.input("band", np.int32, ["band"]), np.int64)
    never = g.constant(_NEVER, np.float32)
    inside = g.op("And", g.op("GreaterOrEqual", positions, first), g.op("Less", positions, stop))
    starts, ends = (g.op("Where", inside, g.op("Gather", logits, g.constant(side), axis=2), never) for side in (0, 1))
    last = g.op("Add", g.unsqueeze(positions, 1), band)  # [start, band]: each span's last token
    reachable = g.op("Gather", g.op("Concat", ends, g.op("Min", ends, never), axis=1), last, axis=1)
    score, best, second = _top_two(g, g.reshape(g.op("Add", g.unsqueeze(starts, 2), reachable), 0, -1))
    start, end = (g.op("Gather", g.reshape(table, -1), best) for table in (g.op("Sub", last, band), last))
    margin = g.op("Sub", score, second)
    totals = [_log_sum_exp(g, side, _top(g, side)) for side in (starts, ends)]
    log_probability = g.op("Sub", score, g.op("Add", *totals))
    g.output("indices", g.cast(g.op("Concat", start, end, axis=1), np.int32), np.int32, ["rows", 2])
    g.output("values", g.op("Concat", score, _capped(g, margin), log_probability, axis=1), np.float32, ["rows", 3])


def add_token_choice(g: GraphBuilder, logits: Value) -> None:
    """`logits` is [rows, vocabulary]."""
    best, token, second = _top_two(g, logits)
    values = _capped(g, g.op("Sub", best, second)), g.op("Sub", best, _log_sum_exp(g, logits, best))
    g.output("indices", g.cast(token, np.int32), np.int32, ["rows", 1])
    g.output("values", g.op("Concat", *values, axis=1), np.float32, ["rows", 2])
