"""The outline of the graphs for the CPU. An encoder takes one unpadded input, so it needs no mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import CAUSAL_GRAPH, ENCODER_GRAPH, SPAN_GRAPH
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Shape, Value
from ..layers.network import Attend, Network
from ..layers.weights import Weights

Net = TypeVar("Net", bound=Network)


class Chunks(NamedTuple):
    """The runs of tokens in one step, as `engine/backends/causal/onnx_cpu.py` lays them out."""

    ids: Value
    positions: Value
    starts: Value
    slots: Value

    @classmethod
    def inputs_of(cls, g: GraphBuilder) -> "Chunks":
        shapes: list[Shape] = [[1, "tokens"], ["tokens"], ["ends", 2], ["slots"]]
        return cls(*(g.input(name, np.int32, shape) for name, shape in zip(cls._fields, shapes, strict=True)))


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

    @abstractmethod
    def decoder_step(self) -> GraphBuilder: ...

    def causal_step(self) -> GraphBuilder:
        g = GraphBuilder(self.opsets)
        return self._step_in_chunks(self._networks(g, CAUSAL_GRAPH)(self._model.encoder), Chunks.inputs_of(g))

    def _step_in_chunks(self, net: Net, chunks: Chunks, attend_memory: Attend | None = None) -> GraphBuilder:
        """Chunks of tokens in, and their keys and values and some logits out."""
        g, channels, new = net.g, sum(net.attention.widths[1:]), list[Value]()

        def attend(x: Value, layer: int) -> Value:
            cache = g.input(f"cache_{layer}", np.float32, ["capacity", channels])
            out, keys_and_values = self._paged_attention(net, x, layer, chunks, cache)
            new.append(keys_and_values)
            return out

        states = net.layers(net.embed(chunks.ids, chunks.positions), attend, attend_memory)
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
