"""A decoder-only model's attention on a CPU, in stock operators and in fp32: two products and a softmax."""

import numpy as np

from ...engine.families.position_bias import masked
from ..layers.builder import GraphBuilder, Value
from ..layers.network import Network, soft_capped


def causal_attention(g: GraphBuilder, net: Network, layer: int, query: Value, memory: Value, behind: Value) -> Value:
    """`query` is [rows, queries, heads * size], and `memory` [rows, keys, the keys' and then the values' channels].

    `behind` [rows, queries, keys] is how far each key lies behind each query. At less than 0 the key is hidden. The
    heads that share their keys go through one product, so nothing is repeated for them.
    """
    attention, window = net.attention, net.stack.window(layer)
    groups, size = attention.kv_heads, attention.head_size
    seen = g.op("GreaterOrEqual", behind, g.constant(0))
    if window is not None:
        seen = g.op("And", seen, g.op("LessOrEqual", behind, g.constant(window)))
    mask = g.op("Where", seen, g.constant(0, np.float32), g.constant(masked(np.float32), np.float32))

    query = g.reshape(g.op("Mul", query, g.constant(attention.scale, np.float32)), 0, 0, groups, -1, size)
    query = g.op("Transpose", query, perm=[0, 2, 3, 1, 4])  # [rows, groups, heads of a group, queries, size]
    key, value = (g.reshape(part, 0, 0, groups, size) for part in g.split(memory, 2))
    scores = g.op("MatMul", g.reshape(query, 0, 0, -1, size), g.op("Transpose", key, perm=[0, 2, 3, 1]))
    scores = g.op("Reshape", scores, g.op("Concat", g.op("Shape", query, end=4), g.constant([-1]), axis=0))
    scores = soft_capped(g, scores, attention.score_cap)
    weights = g.op("Softmax", g.op("Add", scores, g.unsqueeze(mask, 1, 2)), axis=-1)
    flat = g.op("Concat", g.constant([0, 0, -1]), g.op("Shape", behind, start=2), axis=0)
    out = g.op("MatMul", g.op("Reshape", weights, flat), g.op("Transpose", value, perm=[0, 2, 1, 3]))
    out = g.op("Transpose", g.op("Reshape", out, g.op("Shape", query)), perm=[0, 3, 1, 2, 4])
    return g.reshape(out, 0, 0, attention.widths[0])
