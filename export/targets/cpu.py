"""The CPU's graphs in the operators of stock ONNX Runtime."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import DECODER_GRAPH
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Value
from ..layers.network import Attend, MatMulBuilder, Network, Weights
from .cpu_base import AttendCached, CpuGraphsBase, Slots

ATTENTION = "com.microsoft.MultiHeadAttention"


class CpuGraphs(CpuGraphsBase[Network]):
    """`products` gives the builder of the large products for a graph, by the graph's file name."""

    def __init__(
        self,
        card: Card,
        model: Architecture,
        weights: Weights,
        products: Callable[[str], MatMulBuilder] = lambda name: MatMulBuilder(),
    ) -> None:
        super().__init__(card, model, weights)
        self._products = products

    def _networks(self, g: GraphBuilder, name: str) -> Callable[[Stack], Network]:
        sparse = self._model.sparse_activations and name != DECODER_GRAPH
        return partial(Network, g, self._weights, self._model, products=self._products(name), sparse=sparse)

    def _bytes_per_square(self, score_copies: int) -> int:
        """The scores and the position bias of each head, and the bias's indices."""
        return 4 * self._model.encoder.attention.heads * score_copies + 24

    def _self_attention(self, net: Network, positions: Value, causal: bool) -> Attend:
        bias = net.position_bias(positions, positions, causal, by_rows=True) if net.model.relative_positions else None

        def attend(x: Value, layer: int) -> Value:
            qkv = net.query_key_value(x, layer)
            options = {"num_heads": net.attention.heads, "scale": net.attention.scale}
            return net.g.op(ATTENTION, *qkv, None, None, bias, unidirectional=int(causal and bias is None), **options)

        return attend

    def _cross_attention(self, net: Network, memory: Value) -> Attend:
        def attend(x: Value, layer: int) -> Value:
            query = net.linear(x, layer, "cross_query")
            key, value = (net.linear(memory, layer, role) for role in ("cross_key", "cross_value"))
            return net.g.op(ATTENTION, query, key, value, num_heads=net.attention.heads, scale=net.attention.scale)

        return attend

    def _cached_attention(self, net: Network, position: Value) -> AttendCached:
        g, bias = net.g, None
        if net.model.relative_positions:
            steps = g.op("Add", g.op("Squeeze", position), g.constant(1))
            bias = net.position_bias(position, g.op("Range", g.constant(0), steps, g.constant(1)), causal=True)
        options = {"num_heads": net.attention.heads, "scale": net.attention.scale}
        return lambda qkv, past: g.many(3, ATTENTION, *qkv, None, None, bias, *past, **options)

    def _attention_over_states(self, net: Network, slots: Slots) -> Attend:
        """Each head has a plain 2-D product, whose weights the runtime packs once."""
        g, heads = net.g, net.attention.heads
        sizes = g.op("Concat", *(g.op("Shape", memory, end=1) for memory, _ in slots), axis=0)

        def mix(query: Value, memory: Value, mask: Value) -> Value:
            scores = g.op("com.microsoft.FusedMatMul", query, memory, transB=1, alpha=net.attention.scale)
            return g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask), axis=-1), memory)

        def attend(x: Value, layer: int) -> Value:
            keys, _ = net.joined([net.name("cross_key", layer)])
            values, bias = net.joined([net.name("cross_value", layer)])
            queries = g.split(net.linear(x, layer, "cross_query"), heads)
            widened = [g.affine(q, k.T, None, np.float32) for q, k in zip(queries, np.hsplit(keys, heads), strict=True)]
            query = g.op("Concat", *widened, axis=1)  # [rows, heads, hidden]
            parts = zip(g.many(len(slots), "Split", query, sizes, axis=0), slots, strict=True)
            mixed = g.split(g.op("Concat", *(mix(part, *slot) for part, slot in parts), axis=0), heads, axis=1)
            narrowed = [g.affine(m, v, None, np.float32) for m, v in zip(mixed, np.hsplit(values, heads), strict=True)]
            out = g.op("Concat", *narrowed, axis=-1)
            return out if bias is None else g.op("Add", out, g.constant(bias, np.float32))

        return attend
