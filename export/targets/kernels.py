"""The CPU's graphs in qaeval's own operators. Only an encoder's decoder has other inputs than the stock one."""

from collections.abc import Callable
from functools import cache, partial
from typing import ClassVar

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import DECODER_GRAPH
from ...engine.backends.kernels import KERNEL_VERSION
from ...engine.families.architecture import Architecture, Stack
from ..layers.builder import GraphBuilder, Value
from ..layers.fused import FusedNetwork, Linears
from ..layers.network import Attend
from ..layers.weights import Weights
from .cpu import stock_bytes_per_square, stock_paged_attention, stock_self_attention
from .cpu_base import Chunks, CpuGraphsBase


class KernelGraphs(CpuGraphsBase[FusedNetwork]):
    """`linears` gives the writer of the large products for a graph, by the graph's file name."""

    opsets: ClassVar = CpuGraphsBase.opsets | {"qaeval": 1}

    def __init__(self, card: Card, model: Architecture, weights: Weights, linears: Callable[[str], Linears]) -> None:
        super().__init__(card, model, weights)
        self._linears = linears

    def _networks(self, g: GraphBuilder, name: str) -> Callable[[Stack], FusedNetwork]:
        g.metadata["kernels"] = str(KERNEL_VERSION)
        return partial(FusedNetwork, g, self._weights, self._model, linears=self._linears(name))

    def _bytes_per_square(self, score_copies: int) -> int:
        return stock_bytes_per_square(self._model, score_copies) if self._model.disentangled_positions else 0

    def _self_attention(self, net: FusedNetwork, positions: Value, causal: bool) -> Attend:
        if net.model.disentangled_positions:  # the kernel takes only a bias that follows from the distance
            return stock_self_attention(net, positions, causal)
        bias = cache(partial(_bias_table, net, causal))

        def attend(x: Value, layer: int) -> Value:
            joined, window = net.joined_heads(x, layer, positions), net.stack.window(layer)
            return _attention(net, joined, joined, bias(window), causal, local=window is not None)

        return attend

    def _paged_attention(
        self, net: FusedNetwork, x: Value, layer: int, chunks: Chunks, cache: Value
    ) -> tuple[Value, Value]:
        if net.attention.score_cap:  # the kernel has none
            return stock_paged_attention(net, x, layer, chunks, cache)
        g, attention, window = net.g, net.attention, net.stack.window(layer)
        joined, widths = net.joined_heads(x, layer, chunks.positions), attention.widths
        sizes = {"heads": attention.heads, "groups": attention.kv_heads, "window": 0 if window is None else window + 1}
        g.metadata["any_cuts"] = "1"  # a token's result is the same in any chunk
        bias = _bias_table(net, causal=True) if net.model.relative_positions else None
        inputs = joined, cache, chunks.starts, chunks.slots, bias
        out = g.op("qaeval.PagedAttention", *inputs, scale=float(attention.scale), **sizes)
        return out, g.op("Slice", joined, g.constant(widths[:1]), g.constant([sum(widths)]), g.constant([2]))

    def _cross_attention(self, net: FusedNetwork, memory: Value) -> Attend:
        def attend(x: Value, layer: int) -> Value:
            query = net.linear(x, layer, "cross_query")
            return _attention(net, query, net.linear(memory, layer, "cross_key", "cross_value"))

        return attend

    def decoder_step(self) -> GraphBuilder:
        """As a decoder-only model's step, so that a chunk can hold a draft. Its cross-attention is the stock one's."""
        assert self._model.decoder
        g = GraphBuilder(self.opsets)
        net, chunks = self._networks(g, DECODER_GRAPH)(self._model.decoder), Chunks.inputs_of(g)
        states = g.input("states", np.float32, ["all", self._model.hidden])
        sources, heads = g.input("sources", np.int32, ["chunks", 2]), net.attention.heads

        def attend(x: Value, layer: int) -> Value:
            keys, _ = net.joined([net.name("cross_key", layer)])
            values, bias = net.joined([net.name("cross_value", layer)])
            query = net.linears.grouped(g, net.linear(x, layer, "cross_query"), np.vsplit(keys.T, heads), None)
            inputs = query, states, chunks.starts, sources
            mixed = g.op("qaeval.SourceAttention", *inputs, scale=float(net.attention.scale))
            return net.linears.grouped(g, mixed, np.hsplit(values, heads), bias)

        return self._step_in_chunks(net, chunks, attend)


def _bias_table(net: FusedNetwork, causal: bool, window: int | None = None) -> Value | None:
    if (table := net.bias_table(causal, window)) is None:
        return None
    return net.g.constant(np.broadcast_to(table, (net.attention.heads, table.shape[1])), np.float32)


def _attention(
    net: FusedNetwork, query: Value, memory: Value, bias: Value | None = None, causal: bool = False, local: bool = False
) -> Value:
    heads, size, scale = net.attention.heads, net.attention.head_size, float(net.attention.scale)
    form = {"causal": int(causal), "local": int(local), "int16": int(not net.linears.exact)}
    return net.g.op("qaeval.Attention", query, memory, bias, heads=heads, columns=heads * size, scale=scale, **form)
