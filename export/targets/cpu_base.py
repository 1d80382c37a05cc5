"""The outline of the graphs for the CPU. An encoder takes one unpadded input, so it needs no mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import CAUSAL_GRAPH, DECODER_GRAPH, ENCODER_GRAPH, MEMORY_SLOTS, SPAN_GRAPH
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Shape, Value
from ..layers.network import Attend, Network
from ..layers.weights import Weights

Net = TypeVar("Net", bound=Network)
Slots = list[tuple[Value, Value]]  # the encoder's states and their masks
# A step's query, key and value, and the cached keys and values, give its output and the grown keys and values.
AttendCached = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


class Chunks(NamedTuple):
    """The runs of tokens in one step of a decoder-only model, as `engine/backends/causal/onnx_cpu.py` lays them out."""

    positions: Value
    starts: Value
    slots: Value


class CpuGraphsBase(ABC, Generic[Net]):
    """The inputs, outputs and order of the CPU's graphs. A subclass chooses their operators."""

    opsets: ClassVar = {"": 23, "com.microsoft": 1}

    def __init__(self, card: Card, model: Architecture, weights: Weights) -> None:
        self._card, self._model, self._weights = card, model, weights

    @abstractmethod
    def _networks(self, g: GraphBuilder, name: str) -> Callable[[Stack], Net]:
        """For the stacks of the graph whose file has this name."""

    @abstractmethod
    def _self_attention(self, net: Net, positions: Value, causal: bool) -> Attend: ...

    @abstractmethod
    def _cross_attention(self, net: Net, memory: Value) -> Attend: ...

    @abstractmethod
    def _cached_attention(self, net: Net, position: Value) -> AttendCached: ...

    @abstractmethod
    def _attention_over_states(self, net: Net, slots: Slots) -> Attend:
        """Cross-attention that never projects the context (EL-Attention, Yan et al., 2021).

        Each head's query goes through that head's key matrix and attends over the encoder's states themselves; the
        value matrix comes last. That is exact, and for short answers far less work. The key bias adds the same to
        all of a head's scores, so it drops out.
        """

    @abstractmethod
    def _paged_attention(self, net: Net, x: Value, layer: int, chunks: Chunks, cache: Value) -> tuple[Value, Value]:
        """Each chunk attends to its slots of the cache and to itself. Gives the output, and the new keys and values."""

    @abstractmethod
    def _bytes_per_square(self, score_copies: int) -> int:
        """The memory that attention needs for each pair of an input's tokens."""

    def encoder_spans(self) -> GraphBuilder:
        network, _, _, states = self._encoder(SPAN_GRAPH)
        return self._with_span_head(network(self._model.encoder), states)

    def decoder_spans(self) -> GraphBuilder:
        assert self._model.decoder
        network, ids, positions, states = self._encoder(SPAN_GRAPH, score_copies=3)
        net = network(self._model.decoder)
        embedded = net.embed(net.shifted(ids, self._card.decoder_prefix[0]), positions)
        states = net.layers(embedded, self._self_attention(net, positions, True), self._cross_attention(net, states))
        return self._with_span_head(net, states)

    def encoder_states(self) -> GraphBuilder:
        network, _, _, states = self._encoder(ENCODER_GRAPH)
        g = network(self._model.encoder).g
        g.output("states", states, np.float32, [1, "length", self._model.hidden])
        return g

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

    def causal_step(self) -> GraphBuilder:
        """One step of a decoder-only model: chunks of tokens in, and their keys and values and some logits out."""
        g = GraphBuilder(self.opsets)
        net = self._networks(g, CAUSAL_GRAPH)(self._model.encoder)
        ids, channels = g.input("ids", np.int32, [1, "tokens"]), sum(net.attention.widths[1:])
        shapes: dict[str, Shape] = {"positions": ["tokens"], "starts": ["ends", 2], "slots": ["slots"]}
        chunks = Chunks(*(g.input(name, np.int32, shape) for name, shape in shapes.items()))
        new: list[Value] = []

        def attend(x: Value, layer: int) -> Value:
            cache = g.input(f"cache_{layer}", np.float32, ["capacity", channels])
            out, keys_and_values = self._paged_attention(net, x, layer, chunks, cache)
            new.append(keys_and_values)
            return out

        states = net.layers(net.embed(ids, chunks.positions), attend)
        states = g.op("Gather", states, g.input("chosen", np.int32, ["chosen"]), axis=1)
        if net.writes_products:
            logits = net.token_logits(states)
        else:
            logits = g.unsqueeze(net.token_logits(g.reshape(states, -1, self._model.hidden)), 0)
        g.output("logits", logits, np.float32, [1, "chosen", "vocabulary"])
        for layer, value in enumerate(new):
            g.output(f"new_{layer}", value, np.float32, [1, "tokens", channels])
        return g

    def _encoder(self, name: str, score_copies: int = 2) -> tuple[Callable[[Stack], Net], Value, Value, Value]:
        """A new graph's networks, and its encoder's ids, their positions and its states."""
        g, model = GraphBuilder(self.opsets), self._model
        ids = g.input("ids", np.int32, [1, "length"])
        bounds = g.input("bounds", np.int32, [1, 4]) if model.segments else None
        positions, network = g.positions(ids, 1), self._networks(g, name)
        score_copies += 6 * bool(model.disentangled_positions)  # two terms, their indices, a transpose and the sum
        g.metadata["bytes_per_square"] = str(self._bytes_per_square(score_copies))
        net = network(model.encoder)
        states = net.layers(net.embed(ids, positions, bounds), self._self_attention(net, positions, False))
        return network, ids, positions, states

    def _with_span_head(self, net: Network, states: Value) -> GraphBuilder:
        net.g.output("logits", net.span_logits(states), np.float32, [1, "length", 2])
        return net.g
