"""What each layer of a stack adds to the scores of its self-attention."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...engine.families.position_bias import distance_rows
from .builder import Value
from .network import Network

# From a layer's number, queries and keys: [rows or 1, heads or 1, length, length], or None for nothing.
ScoreBias = Callable[[int, Value, Value], Value | None]


def score_bias(net: Network, positions: Value, causal: bool, by_rows: bool = False) -> ScoreBias:
    if net.model.disentangled_positions:
        return _disentangled(net, positions)
    by_window = cache(lambda window: net.position_bias(positions, positions, causal, by_rows, window))
    return lambda layer, query, key: by_window(net.stack.window(layer))


def _disentangled(net: Network, positions: Value) -> ScoreBias:
    """The embeddings of the distances depend on no input, so they are projected here, once."""
    g, names, attention = net.g, net.stack.names, net.attention
    assert net.model.disentangled_positions
    rows = distance_rows(net.model.disentangled_positions)
    table = net.weights[net.name("distances") + ".weight"].astype(np.float64)
    if "distance_norm" in names:
        table = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + net.model.norm.epsilon)
        table = table * net.weights[names["distance_norm"] + ".weight"] + net.weights[names["distance_norm"] + ".bias"]
    by_query = g.op("Gather", g.constant(rows, np.int32), net.distances(positions, positions, len(rows) // 2))
    by_key = g.op("Transpose", by_query, perm=[1, 0])

    expanded: dict[str, Value] = {}  # each term's index, for every row and head

    def term(x: Value, role: str, layer: int, index: Value) -> Value:
        matrix, bias = net.joined([net.name(role, layer)])
        projected = ((table @ matrix + bias) * attention.scale).T.reshape(attention.heads, attention.head_size, -1)
        heads = g.op("Transpose", g.reshape(x, 0, 0, attention.heads, attention.head_size), perm=[0, 2, 1, 3])
        if role not in expanded:
            shape = g.op("Concat", g.op("Shape", heads, end=2), g.constant([1, 1]), axis=0)
            expanded[role] = g.op("Expand", index, shape)
        scores = g.op("MatMul", heads, g.constant(projected[None], net.dtype))
        return g.op("GatherElements", scores, expanded[role], axis=3)

    def bias(layer: int, query: Value, key: Value) -> Value:
        terms = [term(query, "distance_key", layer, by_query)] if "distance_key" in names else []
        if "distance_query" in names:
            terms.append(g.op("Transpose", term(key, "distance_query", layer, by_key), perm=[0, 1, 3, 2]))
        return g.op("Add", *terms) if len(terms) == 2 else terms[0]

    return bias
