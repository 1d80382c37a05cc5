"""The CPU's graphs in the operators of stock ONNX Runtime."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import DECODER_GRAPH, MEMORY_SLOTS
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Value
from ..layers.network import Attend, MatMulBuilder, Network
from ..layers.score_bias import score_bias
from ..layers.weights import Weights
from .cpu_base import Chunks, CpuGraphsBase
from .plain_attention import causal_attention

ATTENTION = "com.microsoft.MultiHeadAttention"
Slots = list[tuple[Value, Value]]  # the encoder's states and their masks
# A step's query, key and value, and the cached keys and values, give its output and the grown keys and values.
AttendCached = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


def stock_self_attention(net: Network, positions: Value, causal: bool) -> Attend:
    masked_by_operator = causal and not net.model.relative_positions
    bias = score_bias(net, positions, causal and not masked_by_operator, by_rows=True)

    def attend(x: Value, layer: int) -> Value:
        query, key, value = net.query_key_value(x, layer, positions)
        options = {"num_heads": net.attention.heads, "scale": net.attention.scale}
        added = bias(layer, query, key)
        return net.g.op(
            ATTENTION, query, key, value, None, None, added, unidirectional=int(masked_by_operator), **options
        )

    return attend


def stock_paged_attention(net: Network, x: Value, layer: int, chunks: Chunks, cache: Value) -> tuple[Value, Value]:
    """A loop over the chunks, so that each is rounded as it would be alone."""
    g, zero, one = net.g, net.g.constant([0]), net.g.constant([1])
    query, *new = net.query_key_value(x, layer, chunks.positions)
    joined, starts = g.op("Concat", *new, axis=-1), g.cast(chunks.starts, np.int64)

    def attend(body: GraphBuilder, number: Value) -> Value:
        (token, slot), (token_end, slot_end) = (
            body.split(body.op("Gather", starts, n), 2) for n in (number, body.op("Add", number, g.constant(1)))
        )
        past = body.op("Gather", cache, body.op("Slice", chunks.slots, slot, slot_end, zero))
        queries, own = (body.op("Slice", tokens, token, token_end, one) for tokens in (query, joined))
        memory = body.op("Concat", body.unsqueeze(past, 0), own, axis=1)
        keys = body.positions(memory, 1)
        at = body.op("Slice", keys, body.op("Sub", slot_end, slot), body.op("Shape", keys), zero)
        behind = body.unsqueeze(body.op("Sub", body.unsqueeze(at, 1), keys), 0)
        return body.op("Squeeze", causal_attention(body, net, layer, queries, memory, behind), zero)

    count = g.op("Sub", g.op("Gather", g.op("Shape", starts), g.constant(0)), g.constant(1))
    return g.unsqueeze(g.stacked(count, net.attention.widths[0], attend), 0), joined


def stock_bytes_per_square(model: Architecture, score_copies: int) -> int:
    """The scores and the position bias of each head, and the bias's indices."""
    return 4 * model.encoder.attention.heads * score_copies + 24


class CpuGraphs(CpuGraphsBase[Network]):
    """`products` gives the builder of the large products for a graph, by the graph's file name."""

    def __init__(
        self,
        card: Card,
        model: Architecture,
        weights: Weights,
        products: Callable[[str], MatMulBuilder | None] = lambda name: None,
    ) -> None:
        super().__init__(card, model, weights)
        self._products = products

    def _networks(self, g: GraphBuilder, name: str) -> Callable[[Stack], Network]:
        sparse = self._model.sparse_activations and name != DECODER_GRAPH
        return partial(Network, g, self._weights, self._model, products=self._products(name), sparse=sparse)

    def _bytes_per_square(self, score_copies: int) -> int:
        return stock_bytes_per_square(self._model, score_copies)

    def _self_attention(self, net: Network, positions: Value, causal: bool) -> Attend:
        return stock_self_attention(net, positions, causal)

    def _paged_attention(self, net: Network, x: Value, layer: int, chunks: Chunks, cache: Value) -> tuple[Value, Value]:
        return stock_paged_attention(net, x, layer, chunks, cache)

    def _cross_attention(self, net: Network, memory: Value) -> Attend:
        def attend(x: Value, layer: int) -> Value:
            query = net.linear(x, layer, "cross_query")
            key, value = (net.linear(memory, layer, role) for role in ("cross_key", "cross_value"))
            return net.g.op(ATTENTION, query, key, value, num_heads=net.attention.heads, scale=net.attention.scale)

        return attend

    def decoder_step(self) -> GraphBuilder:
        """One step of generation: a token a row and the KV cache in, logits and the grown cache out."""
        model = self._model
        assert model.decoder
        g = GraphBuilder(self.opsets)
        net = self._networks(g, DECODER_GRAPH)(model.decoder)
        size = net.attention.head_size
        tokens = g.input("tokens", np.int32, ["rows", 1])
        position = g.input("position", np.int64, [1])
        slots = [
            (
                g.input(f"memory_{n}", np.float32, [f"rows_{n}", f"width_{n}", model.hidden]),
                g.input(f"memory_mask_{n}", np.float32, [f"rows_{n}", 1, f"width_{n}"]),
            )
            for n in range(MEMORY_SLOTS)
        ]
        attend_cached = self._cached_attention(net, position)
        caches: dict[str, Value] = {}

        def attend_self(x: Value, layer: int) -> Value:
            past = [
                g.input(f"past_{part}_{layer}", np.float32, ["rows", net.attention.kv_heads, "past", size])
                for part in ("key", "value")
            ]
            out, caches[f"key_{layer}"], caches[f"value_{layer}"] = attend_cached(net.query_key_value(x, layer), past)
            return out

        states = net.layers(net.embed(tokens, position), attend_self, self._attention_over_states(net, slots))
        g.output("logits", net.token_logits(states), np.float32, ["rows", 1, "vocabulary"])
        for name, cache in caches.items():
            g.output(name, cache, np.float32, ["rows", net.attention.kv_heads, "steps", size])
        return g

    def _cached_attention(self, net: Network, position: Value) -> AttendCached:
        g, bias = net.g, None
        if net.model.relative_positions:
            steps = g.op("Add", g.op("Squeeze", position), g.constant(1))
            bias = net.position_bias(position, g.op("Range", g.constant(0), steps, g.constant(1)), causal=True)
        options = {"num_heads": net.attention.heads, "scale": net.attention.scale}
        return lambda qkv, past: g.many(3, ATTENTION, *qkv, None, None, bias, *past, **options)

    def _attention_over_states(self, net: Network, slots: Slots) -> Attend:
        """Cross-attention that never projects the context (EL-Attention, Yan et al., 2021).

        Each head's query goes through that head's key matrix and attends over the encoder's states themselves; the
        value matrix comes last. That is exact, and for short answers far less work. The key bias adds the same to
        all of a head's scores, so it drops out. Each head has a plain 2-D product, which the runtime packs once.
        """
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
