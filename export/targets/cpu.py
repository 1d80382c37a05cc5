"""Graphs for the CPU. An encoder takes one unpadded input, so it needs no mask."""

from collections.abc import Callable

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import DECODER_GRAPH, ENCODER_GRAPH, MEMORY_SLOTS, SPAN_GRAPH
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Value
from ..layers.network import Attend, MatMulBuilder, Network, Weights

_OPSETS = {"": 23, "com.microsoft": 1}
_ATTENTION = "com.microsoft.MultiHeadAttention"


class CpuGraphs:
    """`products` gives the builder of the large products for a graph, by the graph's file name."""

    def __init__(
        self,
        card: Card,
        model: Architecture,
        weights: Weights,
        products: Callable[[str], MatMulBuilder] = lambda name: MatMulBuilder(),
    ) -> None:
        self._card, self._model, self._weights, self._products = card, model, weights, products

    def encoder_spans(self) -> GraphBuilder:
        net, _, _, states = self._encoder(self._products(SPAN_GRAPH))
        return self._with_span_head(net, states)

    def decoder_spans(self) -> GraphBuilder:
        assert self._model.decoder
        products = self._products(SPAN_GRAPH)
        encoder, ids, positions, states = self._encoder(products, score_copies=3)
        net = self._network(encoder.g, self._model.decoder, products)
        embedded = net.embed(net.shifted(ids, self._card.decoder_prefix[0]), positions)
        states = net.layers(embedded, _self_attention(net, positions, causal=True), _cross_attention(net, states))
        return self._with_span_head(net, states)

    def encoder_states(self) -> GraphBuilder:
        net, _, _, states = self._encoder(self._products(ENCODER_GRAPH))
        net.g.output("states", states, np.float32, [1, "length", self._model.hidden])
        return net.g

    def decoder_step(self) -> GraphBuilder:
        """One step of generation: a token a row and the KV cache in, logits and the grown cache out."""
        model = self._model
        assert model.decoder
        g = GraphBuilder(_OPSETS)
        net = Network(g, self._weights, model, model.decoder, products=self._products(DECODER_GRAPH))
        heads, size = net.attention.heads, net.attention.head_size
        tokens = g.input("tokens", np.int32, ["rows", 1])
        position = g.input("position", np.int64, [1])
        slots = [
            (
                g.input(f"memory_{n}", np.float32, [f"rows_{n}", f"width_{n}", model.hidden]),
                g.input(f"memory_mask_{n}", np.float32, [f"rows_{n}", 1, f"width_{n}"]),
            )
            for n in range(MEMORY_SLOTS)
        ]
        bias = None
        if model.relative_positions:
            steps = g.op("Add", g.op("Squeeze", position), g.constant(1))
            bias = net.position_bias(position, g.op("Range", g.constant(0), steps, g.constant(1)), causal=True)
        caches: dict[str, Value] = {}

        def attend_self(x: Value, layer: int) -> Value:
            past = [
                g.input(f"past_{part}_{layer}", np.float32, ["rows", net.attention.kv_heads, "past", size])
                for part in ("key", "value")
            ]
            qkv = net.query_key_value(x, layer)
            out, caches[f"key_{layer}"], caches[f"value_{layer}"] = g.many(
                3, _ATTENTION, *qkv, None, None, bias, *past, num_heads=heads, scale=net.attention.scale
            )
            return out

        states = net.layers(net.embed(tokens, position), attend_self, _attention_over_states(net, slots))
        g.output("logits", net.token_logits(states), np.float32, ["rows", 1, "vocabulary"])
        for name, cache in caches.items():
            g.output(name, cache, np.float32, ["rows", net.attention.kv_heads, "steps", size])
        return g

    def _network(self, g: GraphBuilder, stack: Stack, products: MatMulBuilder) -> Network:
        return Network(g, self._weights, self._model, stack, products=products, sparse=self._model.sparse_activations)

    def _encoder(self, products: MatMulBuilder, score_copies: int = 2) -> tuple[Network, Value, Value, Value]:
        """In a new graph: the encoder, its ids, their positions and its states."""
        g, model = GraphBuilder(_OPSETS), self._model
        ids = g.input("ids", np.int32, [1, "length"])
        bounds = g.input("bounds", np.int32, [1, 4]) if model.segments else None
        positions, net = g.positions(ids, 1), self._network(g, model.encoder, products)
        # The scores and the position bias of each head, and the bias's indices.
        g.metadata["bytes_per_square"] = str(4 * model.encoder.attention.heads * score_copies + 24)
        states = net.layers(net.embed(ids, positions, bounds), _self_attention(net, positions, causal=False))
        return net, ids, positions, states

    def _with_span_head(self, net: Network, states: Value) -> GraphBuilder:
        net.g.output("logits", net.span_logits(states), np.float32, [1, "length", 2])
        return net.g


def _self_attention(net: Network, positions: Value, causal: bool) -> Attend:
    bias = net.position_bias(positions, positions, causal, by_rows=True) if net.model.relative_positions else None

    def attend(x: Value, layer: int) -> Value:
        qkv = net.query_key_value(x, layer)
        options = {"num_heads": net.attention.heads, "scale": net.attention.scale}
        return net.g.op(_ATTENTION, *qkv, None, None, bias, unidirectional=int(causal and bias is None), **options)

    return attend


def _cross_attention(net: Network, memory: Value) -> Attend:
    def attend(x: Value, layer: int) -> Value:
        query = net.linear(x, layer, "cross_query")
        key, value = (net.linear(memory, layer, role) for role in ("cross_key", "cross_value"))
        return net.g.op(_ATTENTION, query, key, value, num_heads=net.attention.heads, scale=net.attention.scale)

    return attend


def _attention_over_states(net: Network, slots: list[tuple[Value, Value]]) -> Attend:
    """Cross-attention that never projects the context (EL-Attention, Yan et al., 2021).

    Each head's query goes through that head's key matrix and attends over the encoder's states themselves; the
    value matrix comes last. That is exact, and for short answers far less work. The key bias adds the same to all
    of a head's scores, so it drops out. Each head has a plain 2-D product, whose weights the runtime packs once.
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
