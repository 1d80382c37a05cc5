"""Graphs for CUDA and TensorRT: padded batches with each row's length, and the precision written into the graph."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import MemoryProfile
from ...engine.backends.gpu.shapes import CACHE_LENGTH, DTYPES, cache_names, estimate_memory, memory_names
from ...engine.families.architecture import Architecture, Stack
from ...engine.types import CONTEXT_END, CONTEXT_START, LENGTH, Precision
from ..layers.builder import GraphBuilder, Shape, Value
from ..layers.network import Attend, Network
from ..layers.score_bias import score_bias
from ..layers.selection import add_span_search, add_token_choice
from ..layers.weights import Weights
from .gpu_attention import AttentionForm, AttentionWriter, Visible
from .gpu_cache_attention import CacheAttention


class _CudaNetwork(Network):
    """With ONNX Runtime's own operator for a residual sum and its norm, a pair that it does not fuse by itself."""

    def _add_and_norm(self, x: Value, y: Value, role: str, layer: int) -> Value:
        if self.model.norm.form != "layer" or self.stream != self.dtype:
            return super()._add_and_norm(x, y, role, layer)
        name = self.name(role, layer)
        scale, shift = (self.g.constant(self.weights[f"{name}.{part}"], self.dtype) for part in ("weight", "bias"))
        return self.g.op("com.microsoft.SkipLayerNormalization", y, x, scale, shift, epsilon=self.model.norm.epsilon)


class _Encoded(NamedTuple):
    net: Network
    ids: Value
    positions: Value
    states: Value
    lengths: Value


class GpuGraphs:
    def __init__(self, card: Card, model: Architecture, weights: Weights, precision: Precision, form: AttentionForm):
        self._card, self._model, self._weights, self._form = card, model, weights, form
        self._dtype = DTYPES[precision]
        self._cached: Stack | None = None  # of the graphs that have been written: whose keys and values they cache

    def _graph(self) -> GraphBuilder:
        return GraphBuilder({"": 24} | ({"com.microsoft": 1} if self._form == "joined" else {}))

    def _network(self, g: GraphBuilder, stack: Stack | None) -> Network:
        assert stack
        return (_CudaNetwork if self._form == "joined" else Network)(g, self._weights, self._model, stack, self._dtype)

    def _encoder(self, g: GraphBuilder, bounds: Value | None) -> _Encoded:
        ids = g.input("ids", np.int32, ["rows", "width"])
        lengths = g.cast(g.input("lengths", np.int32, ["rows"]), np.int64)
        positions, net = g.positions(ids, 1), self._network(g, self._model.encoder)
        bias = score_bias(net, positions, causal=False)
        writer_for = cache(lambda added: AttentionWriter(net, self._form, Visible(positions, lengths, added)))

        def attend(x: Value, layer: int) -> Value:
            query, key, value = net.query_key_value(x, layer, positions)
            writer = writer_for(bias(layer, query, key))
            return writer.attend(*map(writer.laid_out, (query, key, value)))

        real = g.op("Less", positions, g.unsqueeze(lengths, 1)) if "convolution" in net.stack.names else None
        states = net.layers(net.embed(ids, positions, bounds), attend, real=real)
        return _Encoded(net, ids, positions, states, lengths)

    def encoder_spans(self) -> GraphBuilder:
        g = self._graph()
        bounds = g.input("bounds", np.int32, ["rows", 4])
        encoded = self._encoder(g, bounds)
        return _with_span_search(encoded.net, encoded.states, encoded.positions, bounds)

    def decoder_spans(self) -> GraphBuilder:
        g = self._graph()
        bounds = g.input("bounds", np.int32, ["rows", 4])
        encoded = self._encoder(g, bounds)
        net, positions = self._network(g, self._model.decoder), encoded.positions
        # Padding comes last, so the causal mask already hides it from every real token.
        if self._form == "joined" and not self._model.relative_positions:
            earlier = Visible(positions, causal=True)
        else:
            earlier = Visible(positions, bias=net.position_bias(positions, positions, causal=True))
        cross = AttentionWriter(net, self._form, Visible(positions, encoded.lengths))

        def attend_memory(x: Value, layer: int) -> Value:
            key_value = g.split(net.linear(encoded.states, layer, "cross_key", "cross_value"), 2)
            return cross.attend(*map(cross.laid_out, (net.linear(x, layer, "cross_query"), *key_value)))

        embedded = net.embed(net.shifted(encoded.ids, self._card.decoder_prefix[0]), positions)
        states = net.layers(embedded, self._self_attention(net, earlier), attend_memory)
        return _with_span_search(net, states, positions, bounds)

    def encoder_states(self) -> GraphBuilder:
        """They leave the graph as each decoder layer's keys and values."""
        g = self._graph()
        encoded, net = self._encoder(g, None), self._network(g, self._model.decoder)
        # The decoder runs at a few fixed widths. `slots` picks the states for each of their positions.
        states = g.op("Gather", encoded.states, g.input("slots", np.int32, ["slots"]), axis=1)
        layout = AttentionWriter(net, self._form, Visible(encoded.positions))
        for layer in range(net.stack.layers):
            for name, role in zip(memory_names(layer), ("cross_key", "cross_value"), strict=True):
                g.output(name, layout.laid_out(net.linear(states, layer, role)), self._dtype, self._shape(net, "slots"))
        return g

    def decoder_step(self) -> GraphBuilder:
        """One step. Each cache has a fixed length, and is bound as both an input and its `new_` output."""
        g = self._graph()
        net = self._network(g, self._model.decoder)
        self._cached, layers = net.stack, range(net.stack.layers)
        tokens = g.input("tokens", np.int32, ["rows", 1])
        positions = g.input("position", np.int64, ["rows"])
        lengths = g.reshape(net.bound(g.input("bounds", np.int32, ["rows", 4]), LENGTH), -1)
        memory = [[g.input(n, self._dtype, self._shape(net, "slots")) for n in memory_names(i)] for i in layers]
        # TensorRT fails to build the operator for one query token in some shapes, and fuses the plain form of it.
        form: AttentionForm = "joined" if self._form == "joined" else "plain"
        cached = g.constant(np.arange(CACHE_LENGTH))
        if form == "joined" and not self._model.relative_positions:
            earlier = Visible(cached, g.op("Add", positions, g.constant(1)))
        else:
            by_query = net.position_bias(positions, cached, causal=True)
            earlier = Visible(cached, bias=g.op("Transpose", by_query, perm=[2, 1, 0, 3]))  # [rows, heads, 1, keys]
        own = AttentionWriter(net, form, earlier)
        cross = AttentionWriter(net, form, Visible(g.positions(memory[0][0], 2) if form == "plain" else None, lengths))

        def attend_self(x: Value, layer: int) -> Value:
            query, *new = map(own.laid_out, net.query_key_value(x, layer))
            shape, caches = self._shape(net, CACHE_LENGTH), []
            for name, update in zip(cache_names(layer), new, strict=True):
                caches.append(g.op("TensorScatter", g.input(name, self._dtype, shape), update, positions, axis=-2))
                g.output(f"new_{name}", caches[-1], self._dtype, shape)
            return own.attend(query, *caches)

        def attend_memory(x: Value, layer: int) -> Value:
            return cross.attend(cross.laid_out(net.linear(x, layer, "cross_query")), *memory[layer])

        states = net.layers(net.embed(tokens, g.unsqueeze(positions, 1)), attend_self, attend_memory)
        add_token_choice(g, g.op("Squeeze", net.token_logits(states), g.constant([1])))
        return g

    def causal_step(self) -> GraphBuilder:
        """All chunks' tokens end to end, of which those in `last` choose."""
        g = self._graph()
        net = self._network(g, self._model.encoder)
        self._cached = net.stack
        ids, positions = g.input("ids", np.int32, [1, "tokens"]), g.input("positions", np.int32, ["tokens"])
        states = net.layers(net.embed(ids, positions), CacheAttention(net, self._form, positions))
        states = g.op("Gather", g.reshape(states, -1, self._model.hidden), g.input("last", np.int32, ["rows"]))
        add_token_choice(g, net.token_logits(states))
        return g

    def _shape(self, net: Network, length: int | str) -> Shape:
        """Of keys or values."""
        heads, size = net.attention.kv_heads, net.attention.head_size
        return ["rows", length, heads * size] if self._form == "joined" else ["rows", heads, length, size]

    def _self_attention(self, net: Network, visible: Visible) -> Attend:
        writer = AttentionWriter(net, self._form, visible)
        return lambda x, layer: writer.attend(*map(writer.laid_out, net.query_key_value(x, layer)))

    def memory_profile(self) -> MemoryProfile:
        """For the graphs written so far."""
        feed = len(self._weights[self._model.encoder.names["up"].format(0) + ".weight"])
        return estimate_memory(self._model, feed, self._cached, self._dtype.itemsize, self._form == "joined")


def _with_span_search(net: Network, states: Value, positions: Value, bounds: Value) -> GraphBuilder:
    context = net.bound(bounds, CONTEXT_START), net.bound(bounds, CONTEXT_END)
    logits = net.span_logits(states)
    add_span_search(net.g, logits, positions, *context)
    net.g.output("logits", logits, np.float32, ["rows", "width", 2])  # for the null score and for alternatives
    return net.g
