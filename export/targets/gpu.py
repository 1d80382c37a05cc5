"""Graphs for CUDA and TensorRT: standard operators only, padded batches, and the precision written into the graph."""

from typing import Literal, NamedTuple

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import MemoryProfile
from ...engine.backends.gpu.shapes import CACHE_LENGTH, DTYPES, cache_names, memory_names
from ...engine.families.architecture import Architecture, Attention, Stack
from ...engine.types import CONTEXT_END, CONTEXT_START, LENGTH, Precision, Target
from ..layers.builder import GraphBuilder, Shape, Value
from ..layers.network import Attend, Network, Weights, masked
from ..layers.selection import add_span_search, add_token_choice

# joined: the Attention operator on [rows, length, heads * size], which spares the CUDA provider its transposes.
# split: the same on [rows, heads, length, size], the only layout that TensorRT documents.
# plain: MatMul, Softmax, MatMul. TensorRT has no fused fp32 kernel, and fails to build the operator without one.
AttentionForm = Literal["joined", "split", "plain"]


def attention_form(target: Target, precision: Precision) -> AttentionForm:
    return "joined" if target == "cuda" else "plain" if precision == "fp32" else "split"


class _Encoded(NamedTuple):
    net: Network
    ids: Value
    bounds: Value
    positions: Value
    states: Value
    padding: Value  # a mask [rows, 1, 1, width]
    every_query: Value  # zeros [width, 1]


class GpuGraphs:
    def __init__(self, card: Card, model: Architecture, weights: Weights, precision: Precision, form: AttentionForm):
        self._card, self._model, self._weights, self._form = card, model, weights, form
        self._dtype = DTYPES[precision]
        self._masks = 1  # of the graphs that have been written: how many [width, width] masks they hold,
        self._cached: Stack | None = None  # and whose keys and values they cache

    def _network(self, g: GraphBuilder, stack: Stack | None) -> Network:
        assert stack
        return Network(g, self._weights, self._model, stack, self._dtype)

    def _encoder(self) -> _Encoded:
        g = GraphBuilder({"": 23})
        ids = g.input("ids", np.int32, ["rows", "width"])
        bounds = g.input("bounds", np.int32, ["rows", 4])
        positions = g.positions(ids, 1)
        net = self._network(g, self._model.encoder)
        padding = _padding_mask(net, positions, bounds)
        # ONNX Runtime does not broadcast a mask over the queries, so each query gets its row.
        rows_of_zeros = g.op("Mul", g.cast(g.unsqueeze(positions, 1), np.float32), g.constant(0, np.float32))
        every_query = net.convert(rows_of_zeros, np.float32, self._dtype)
        mask = g.op("Add", padding, net.position_bias(positions, positions, causal=False) or every_query)
        states = net.layers(net.embed(ids, positions, bounds), self._self_attention(net, mask))
        return _Encoded(net, ids, bounds, positions, states, padding, every_query)

    def encoder_spans(self) -> GraphBuilder:
        encoded = self._encoder()
        return _with_span_search(encoded.net, encoded.states, encoded)

    def decoder_spans(self) -> GraphBuilder:
        self._masks = 2
        encoded = self._encoder()
        net, positions = self._network(encoded.net.g, self._model.decoder), encoded.positions
        # Padding comes last, so the causal mask already hides it from every real token.
        causal = net.position_bias(positions, positions, causal=True)
        assert causal
        cross = self._cross_attention(net, encoded.states, net.g.op("Add", encoded.padding, encoded.every_query))
        embedded = net.embed(net.shifted(encoded.ids, self._card.decoder_prefix[0]), positions)
        return _with_span_search(net, net.layers(embedded, self._self_attention(net, causal), cross), encoded)

    def encoder_states(self) -> GraphBuilder:
        """They leave the graph as each decoder layer's keys and values."""
        encoded = self._encoder()
        g = encoded.net.g
        net = self._network(g, self._model.decoder)
        # The decoder runs at a few fixed widths. `slots` picks the states for each of their positions.
        states = g.op("Gather", encoded.states, g.input("slots", np.int32, ["slots"]), axis=1)
        shape: Shape = ["rows", net.attention.kv_heads, "slots", net.attention.head_size]
        for layer in range(net.stack.layers):
            for name, role in zip(memory_names(layer), ("cross_key", "cross_value"), strict=True):
                g.output(name, _split_heads(net, net.linear(states, layer, role)), self._dtype, shape)
        return g

    def decoder_step(self) -> GraphBuilder:
        """One step. Each cache has a fixed length, and is bound as both an input and its `new_` output."""
        g = GraphBuilder({"": 24})
        net = self._network(g, self._model.decoder)
        self._cached = net.stack
        heads, size, layers = net.attention.kv_heads, net.attention.head_size, range(net.stack.layers)
        tokens = g.input("tokens", np.int32, ["rows", 1])
        positions = g.input("position", np.int64, ["rows"])
        bounds = g.input("bounds", np.int32, ["rows", 4])
        memory = [[g.input(n, self._dtype, ["rows", heads, "slots", size]) for n in memory_names(i)] for i in layers]
        by_query = net.position_bias(positions, g.constant(np.arange(CACHE_LENGTH)), causal=True)
        earlier = g.op("Transpose", by_query, perm=[2, 1, 0, 3])  # [rows, heads or 1, 1, keys]
        padding = _padding_mask(net, g.positions(memory[0][0], 2), bounds)

        # TensorRT fails to build the operator for one query token in some shapes, and fuses the plain form of it.
        plain = self._form != "joined"

        def attend_self(x: Value, layer: int) -> Value:
            query, *new = (_split_heads(net, part) for part in net.query_key_value(x, layer))
            shape: Shape = ["rows", heads, CACHE_LENGTH, size]
            caches = []
            for name, update in zip(cache_names(layer), new, strict=True):
                caches.append(g.op("TensorScatter", g.input(name, self._dtype, shape), update, positions, axis=-2))
                g.output(f"new_{name}", caches[-1], self._dtype, shape)
            return _attend_split(net, query, caches[0], caches[1], earlier, plain)

        def attend_memory(x: Value, layer: int) -> Value:
            query = _split_heads(net, net.linear(x, layer, "cross_query"))
            return _attend_split(net, query, memory[layer][0], memory[layer][1], padding, plain)

        states = net.layers(net.embed(tokens, g.unsqueeze(positions, 1)), attend_self, attend_memory)
        add_token_choice(g, g.op("Squeeze", net.token_logits(states), g.constant([1])))
        return g

    def _self_attention(self, net: Network, mask: Value) -> Attend:
        return lambda x, layer: self._attend(net, list(net.query_key_value(x, layer)), mask)

    def _cross_attention(self, net: Network, memory: Value, mask: Value) -> Attend:
        def attend(x: Value, layer: int) -> Value:
            key_value = net.g.split(net.linear(memory, layer, "cross_key", "cross_value"), 2)
            return self._attend(net, [net.linear(x, layer, "cross_query"), *key_value], mask)

        return attend

    def _attend(self, net: Network, qkv: list[Value], mask: Value) -> Value:
        if self._form == "joined":
            heads = net.attention.heads
            return net.g.op("Attention", *qkv, mask, q_num_heads=heads, kv_num_heads=heads, scale=net.attention.scale)
        query, key, value = (_split_heads(net, part) for part in qkv)
        return _attend_split(net, query, key, value, mask, plain=self._form == "plain")

    def memory_profile(self) -> MemoryProfile:
        """Upper estimates for the graphs written so far, with attention unfused, as a runtime may choose it."""
        model, item = self._model, self._dtype.itemsize
        feed = len(self._weights[model.encoder.names["up"].format(0) + ".weight"])
        decoder = self._cached or Stack(0, Attention(0, 0, 0, 0), {})
        cached = 2 * decoder.layers * decoder.attention.kv_heads * decoder.attention.head_size * item
        masks = self._masks * (2 * model.encoder.attention.heads if model.relative_positions else 1)
        return MemoryProfile(
            layers=decoder.layers,
            heads=decoder.attention.kv_heads,
            head_size=decoder.attention.head_size,
            bytes_per_row=CACHE_LENGTH * cached + (1 << 20) * bool(cached),
            bytes_per_token=4 * (8 * model.hidden + 3 * feed) + cached,
            bytes_per_square=(item + 4) * model.encoder.attention.heads + item * masks + 24,
        )


def _with_span_search(net: Network, states: Value, encoded: _Encoded) -> GraphBuilder:
    context = net.bound(encoded.bounds, CONTEXT_START), net.bound(encoded.bounds, CONTEXT_END)
    add_span_search(net.g, net.span_logits(states), encoded.positions, *context)
    return net.g


def _attend_split(net: Network, query: Value, key: Value, value: Value, mask: Value, plain: bool) -> Value:
    g = net.g
    if plain:
        query = g.op("Mul", query, g.constant(net.attention.scale, net.dtype))
        scores = g.op("Add", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), mask)
        out = g.op("MatMul", g.op("Softmax", scores, axis=-1), value)
    else:
        out = g.op("Attention", query, key, value, mask, scale=net.attention.scale)
    return g.reshape(g.op("Transpose", out, perm=[0, 2, 1, 3]), 0, 0, net.attention.heads * net.attention.head_size)


def _split_heads(net: Network, x: Value) -> Value:
    return net.g.op(
        "Transpose", net.g.reshape(x, 0, 0, net.attention.heads, net.attention.head_size), perm=[0, 2, 1, 3]
    )


def _padding_mask(net: Network, positions: Value, bounds: Value) -> Value:
    """[rows, 1, 1, keys], to be added to the scores."""
    g = net.g
    real = g.op("Less", positions, net.bound(bounds, LENGTH))
    return g.unsqueeze(g.op("Where", real, g.constant(0, net.dtype), g.constant(masked(net.dtype), net.dtype)), 1, 2)
