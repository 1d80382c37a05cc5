"""The layers that every family and target share, written from the weights with no tracing.

They follow the traits that a family declares in its `Architecture`. Attention is left to the targets.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ...engine.families.architecture import Architecture, RotaryPositions, Stack
from ...engine.families.family import activation_form
from ...engine.families.position_bias import bias_table, masked, window_table
from ...engine.families.rotary import growth_table, paired_order, rotary_table
from ...engine.types import FIRST_SEGMENT
from .builder import GraphBuilder, Value
from .sparse import sparse_product
from .vocabulary import Vocabulary
from .weights import Weights

Attend = Callable[[Value, int], Value]  # states and the layer's number in; the heads' joined outputs out
Trait = TypeVar("Trait")

_TO_THE_END = 2**31 - 1


class MatMulBuilder:
    """Writes the large products with weights: input times matrix [in, out], plus bias. This one quantizes nothing."""

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self._dtype = dtype

    def dense(self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None) -> Value:
        return g.affine(x, matrix, bias, self._dtype)

    def sparse(self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None) -> Value:
        """For an input [1, length, channels] that is mostly zero."""
        return sparse_product(g, x, matrix, bias)


class Network:
    """One stack of a model in one graph. States are [rows, length, hidden].

    Matrix products run in `dtype`. A residual stream that outgrows half precision stays in fp32, and in fp16 so do
    the products that write to it. `products` writes the large ones some other way, from and to fp32. With `sparse`,
    the one that ends a feed-forward block skips its input's zeros.
    """

    def __init__(
        self,
        graph: GraphBuilder,
        weights: Weights,
        model: Architecture,
        stack: Stack,
        dtype: DTypeLike = np.float32,
        products: MatMulBuilder | None = None,
        sparse: bool = False,
    ) -> None:
        self._products, self._sparse, self.attention = products, sparse, stack.attention
        self.g, self.weights, self.model, self.stack = graph, weights, model, stack
        self.dtype = np.dtype(dtype)
        self.stream = np.dtype(np.float32) if model.fp32_residual else self.dtype
        self._wide = self.stream if self.dtype == np.float16 else self.dtype
        self._by_position: dict[object, Value] = {}
        self._long_rope_rows: Value | None = None  # of the rotary table, which `embed` finds
        self._vocabulary = Vocabulary(graph, weights, model, self.dtype)

    @property
    def writes_products(self) -> bool:
        """Whether the large products have a form of their own, from which no embedding can be read."""
        return self._products is not None

    def name(self, role: str, layer: int = 0) -> str:
        return self.stack.names[role].format(layer)

    def convert(self, x: Value, have: DTypeLike, want: DTypeLike) -> Value:
        return x if np.dtype(have) == np.dtype(want) else self.g.cast(x, want)

    def joined(self, modules: Sequence[str]) -> tuple[np.ndarray, np.ndarray | None]:
        """Linear layers side by side, as one matrix [in, out] and its bias."""
        parts = [self.weights[f"{module}.weight"] for module in modules]
        matrix = (np.concatenate(parts) if parts[1:] else parts[0]).T
        if f"{modules[0]}.bias" not in self.weights:
            return matrix, None
        return matrix, np.concatenate([self.weights[f"{module}.bias"] for module in modules])

    def affine(self, x: Value, matrix: np.ndarray, bias: np.ndarray | None, dtype: DTypeLike) -> Value:
        return (self._products or MatMulBuilder(dtype)).dense(self.g, x, matrix, bias)

    def linear(self, x: Value, layer: int, *roles: str) -> Value:
        """One product for all of `roles`."""
        return self.affine(x, *self.joined([self.name(role, layer) for role in roles]), self.dtype)

    def query_key_value(self, x: Value, layer: int, positions: Value | None = None) -> Sequence[Value]:
        """Rotary layers need `positions`, as [length] or [rows, length]."""
        query, key, value = self._scaled_heads(self._heads(x, layer), layer, positions)
        if angles := self.angles(layer, positions):
            query, key = self._rotated(query, angles), self._rotated(key, angles)
        return query, key, value

    def _heads(self, x: Value, layer: int) -> Value:
        """The queries, keys and values, side by side."""
        roles = (role for role in ("self_query", "self_key", "self_value") if role in self.stack.names)
        matrix, bias = self.joined([self.name(role, layer) for role in roles])
        if (rotary := self.stack.rotary_of(layer)) and rotary.still_pairs:
            order = paired_order(rotary, self.attention)
            matrix, bias = matrix[:, order], None if bias is None else bias[order]
        return self.affine(x, matrix, bias, self.dtype)

    def _scaled_heads(self, joined: Value, layer: int, positions: Value | None) -> Sequence[Value]:
        g, attention = self.g, self.attention
        same = attention.heads == attention.kv_heads
        parts = list(g.split(joined, 3) if same else g.many(3, "Split", joined, g.constant(attention.widths), axis=-1))
        for number, role in enumerate(("query_norm", "key_norm")):
            if role in self.stack.names:
                heads = self.convert(g.reshape(parts[number], 0, 0, -1, attention.head_size), self.dtype, self.stream)
                parts[number] = g.reshape(self.norm(heads, role, layer), 0, 0, attention.widths[number])
        if growth := self.stack.query_growth:
            factors = self._at_positions(growth, growth_table, positions)
            grown = g.op("Mul", self.convert(parts[0], self.dtype, np.float32), factors)
            parts[0] = self.convert(grown, np.float32, self.dtype)
        return parts

    def angles(self, layer: int, positions: Value | None) -> Value | None:
        """The rows of `rotary_table` at `positions`, if the layer is rotary."""
        rotary = self.stack.rotary_of(layer)
        return self._at_positions(rotary, rotary_table, self._long_rope_rows or positions) if rotary else None

    def _unmarked(self, ids: Value, positions: Value, rotary: RotaryPositions) -> Value:
        """`LongRopeBackend` inverts the ids of a long prompt. Other tokens at early positions are of short ones."""
        g, positions = self.g, self.g.cast(positions, np.int32)
        zero, short = g.constant(0, np.int32), g.constant(rotary.short_length, np.int32)
        is_short = g.op("And", g.op("GreaterOrEqual", ids, zero), g.op("Less", positions, short))
        self._long_rope_rows = g.op("Where", is_short, positions, g.op("Add", positions, short))
        return g.op("Max", ids, g.op("Sub", g.constant(-1, np.int32), ids))

    def _at_positions(self, trait: Trait, table: Callable[[Trait], np.ndarray], positions: Value | None) -> Value:
        """`positions` are the same for every layer of a graph, so each table is written and read once."""
        assert positions
        if trait not in self._by_position:
            self._by_position[trait] = self.g.op("Gather", self.g.constant(table(trait), np.float32), positions)
        return self._by_position[trait]

    def _rotated(self, x: Value, angles: Value) -> Value:
        g = self.g
        cos, sin = g.split(g.unsqueeze(angles, -2), 2)
        low, high = g.split(self.convert(g.reshape(x, 0, 0, -1, self.attention.head_size), self.dtype, np.float32), 2)
        turned_low = g.op("Sub", g.op("Mul", low, cos), g.op("Mul", high, sin))
        turned_high = g.op("Add", g.op("Mul", high, cos), g.op("Mul", low, sin))
        return self.convert(
            g.reshape(g.op("Concat", turned_low, turned_high, axis=-1), 0, 0, -1), np.float32, self.dtype
        )

    def norm_weights(self, role: str, layer: int) -> list[Value]:
        """The scale, and for a layer norm the shift."""
        name = self.name(role, layer)
        parts = [self.weights[f"{name}.weight"]]
        if self.model.norm.offset:
            parts[0] = parts[0].astype(np.float32) + np.float32(self.model.norm.offset)
        if self.model.norm.form == "layer":
            parts.append(self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else np.zeros_like(parts[0]))
        return [self.g.constant(part, self.stream) for part in parts]

    def norm(self, x: Value, role: str, layer: int = 0) -> Value:
        """From the stream's type to `dtype`."""
        return self.convert(self._stream_norm(x, role, layer), self.stream, self.dtype)

    def _stream_norm(self, x: Value, role: str, layer: int) -> Value:
        operator = "RMSNormalization" if self.model.norm.form == "rms" else "LayerNormalization"
        return self.g.op(operator, x, *self.norm_weights(role, layer), axis=-1, epsilon=float(self.model.norm.epsilon))

    def _before(self, x: Value, role: str, layer: int) -> Value:
        """A sublayer's input."""
        if self.model.norm.first and (self.stack.first_norm or (role, layer) != ("self_norm", 0)):
            return self.norm(x, role, layer)
        return self.convert(x, self.stream, self.dtype)

    def embed(self, ids: Value, positions: Value, bounds: Value | None = None) -> Value:
        g, model = self.g, self.model
        if (rotary := self.stack.rotary_of(0)) and rotary.short_length:
            ids = self._unmarked(ids, positions, rotary)
        if model.decoder_only:
            return self._vocabulary.embed(self.name("words"), ids, shared=not self.writes_products)
        words, scale = self._tied(self.name("words")), np.float32(model.embedding_scale)
        x = g.op("Gather", g.constant(words if scale == 1 else words * scale, self.stream), ids)
        learned = model.learned_positions
        table = self.weights[self.name("positions") + ".weight"][learned.first :] if learned else None
        if "segments" in self.stack.names:
            segments = self.weights[self.name("segments") + ".weight"]
            if model.segments and bounds is not None:
                second = g.op("GreaterOrEqual", positions, self.bound(bounds, FIRST_SEGMENT))
                x = g.op("Add", x, g.op("Gather", g.constant(segments, self.stream), g.cast(second, np.int32)))
            elif table is None:
                x = g.op("Add", x, g.constant(segments[0], self.stream))
            else:
                table = table + segments[0]
        if table is not None:
            x = g.op("Add", x, g.op("Gather", g.constant(table, self.stream), positions))
        if "embedding_norm" in self.stack.names:
            x = self.convert(self.norm(x, "embedding_norm"), self.dtype, self.stream)
        return self.linear(x, 0, "embedding_projection") if "embedding_projection" in self.stack.names else x

    def bound(self, bounds: Value, column: int) -> Value:
        """One column of a batch's bounds, as [rows, 1] int64."""
        return self.g.cast(self.g.op("Gather", bounds, self.g.constant([column]), axis=1), np.int64)

    def shifted(self, ids: Value, start_token: int) -> Value:
        """The input one place to the right, as an extractive decoder reads it."""
        g = self.g
        kept = g.op("Slice", ids, g.constant([0]), g.constant([-1]), g.constant([1]))
        first = g.op("Slice", ids, g.constant([0]), g.constant([1]), g.constant([1]))
        start = g.op("Add", g.op("Sub", first, first), g.constant([[start_token]], np.int32))
        return g.op("Concat", start, kept, axis=1)

    def layers(
        self, x: Value, attend_self: Attend, attend_memory: Attend | None = None, real: Value | None = None
    ) -> Value:
        """Every block of the stack. The result is in `dtype`. In a padded batch, a convolution needs `real`: the flags
        [rows, length] of the tokens that are not padding."""
        embedded = x
        for layer in range(self.stack.layers):
            x = self._sublayer(x, layer, "self_norm", attend_self, self.dtype, "self_out")
            if attend_memory:
                x = self._sublayer(x, layer, "cross_norm", attend_memory, self.dtype, "cross_out")
            x = self._sublayer(x, layer, "feed_norm", self._expand, self._wide, "down")
            if layer == 0 and "convolution" in self.stack.names:
                x = self._add_and_norm(x, self._convolved(embedded, real), "convolution_norm", 0)
        return self.norm(x, "final_norm") if "final_norm" in self.stack.names else x

    def _convolved(self, x: Value, real: Value | None) -> Value:
        """As one product of each token's neighbours, side by side."""
        g, name = self.g, self.name("convolution")
        kernel = self.weights[f"{name}.weight"]  # [out, in, taps]
        side = kernel.shape[2] // 2
        if real:
            x = g.op("Mul", x, g.unsqueeze(g.cast(real, self.dtype), 2))
        padded = g.op("Pad", x, g.constant([0, side, 0, 0, side, 0]))
        ends = ((tap, tap - 2 * side or _TO_THE_END) for tap in range(2 * side + 1))
        taps = (g.op("Slice", padded, g.constant([start]), g.constant([end]), g.constant([1])) for start, end in ends)
        matrix = kernel.transpose(2, 1, 0).reshape(-1, len(kernel))
        y = self.affine(g.op("Concat", *taps, axis=-1), matrix, self.weights[f"{name}.bias"], self.dtype)
        activation = self.model.convolution_activation
        return g.op("Tanh", y) if activation == "tanh" else self._activate(y, activation)

    def _sublayer(self, x: Value, layer: int, norm: str, body: Attend, body_type: DTypeLike, out: str) -> Value:
        y = body(self._before(x, norm, layer), layer)
        operands = self.convert(y, body_type, self._wide), *self.joined([self.name(out, layer)])
        if self._sparse and out == "down":
            y = (self._products or MatMulBuilder()).sparse(self.g, *operands)
        else:
            y = self.affine(*operands, self._wide)
        y = self.convert(y, self._wide, self.stream)
        if f"{out}_norm" in self.stack.names:
            y = self._stream_norm(y, f"{out}_norm", layer)
        return self.g.op("Add", x, y) if self.model.norm.first else self._add_and_norm(x, y, norm, layer)

    def _add_and_norm(self, x: Value, y: Value, role: str, layer: int) -> Value:
        return self.norm(self.g.op("Add", x, y), role, layer)

    def _expand(self, x: Value, layer: int) -> Value:
        def project(role: str) -> Value:
            return self.convert(self.linear(x, layer, role), self.dtype, self._wide)

        if "gate" in self.stack.names:
            return self.g.op("Mul", self._activate(project("gate")), project("up"))
        return self._activate(project("up"))

    def _activate(self, x: Value, name: str = "") -> Value:
        match activation_form(name or self.model.activation):
            case "relu":
                return self.g.op("Relu", x)
            case "gelu":
                return self.g.op("Gelu", x)
            case "gelu_tanh":
                return self.g.op("Gelu", x, approximate="tanh")
        return self.g.op("Mul", x, self.g.op("Sigmoid", x))

    def span_logits(self, x: Value) -> Value:
        """[rows, length, 2] in fp32."""
        if "head" in self.stack.names:
            x = self._activate(
                self.convert(self.linear(x, 0, "head"), self.dtype, self.stream), self.model.head_activation
            )
            x = self.norm(x, "head_norm")
        return self.g.affine(self.convert(x, self.dtype, np.float32), *self.joined([self.model.span_head]), np.float32)

    def token_logits(self, x: Value) -> Value:
        """[rows, length, vocabulary] in fp32. A decoder-only model has no length axis, unless `writes_products`."""
        if self.model.decoder_only and not self.writes_products:
            return soft_capped(self.g, self._vocabulary.logits(x), self.model.logit_cap)
        matrix, scale = self._tied("lm_head").T, np.float32(self.model.output_scale)
        matrix = matrix if scale == 1 else matrix * scale
        bias = self.weights["final_logits_bias"][0] if "final_logits_bias" in self.weights else None
        logits = self.affine(self.convert(x, self.dtype, np.float32), matrix, bias, np.float32)
        return soft_capped(self.g, logits, self.model.logit_cap)

    def _tied(self, module: str) -> np.ndarray:
        return self.weights[self._vocabulary.stored_name(module)]

    def bias_table(self, causal: bool, window: int | None = None) -> np.ndarray | None:
        if window is not None:
            return window_table(window, masked(self.dtype))
        name = self.stack.names.get("position_bias")
        learned = self.weights[f"{name}.weight"] if name else None
        return bias_table(self.model.relative_positions, learned, causal, masked(self.dtype))

    def position_bias(
        self, queries: Value, keys: Value, causal: bool, by_rows: bool = False, window: int | None = None
    ) -> Value | None:
        """What is added to the scores, from 1-D positions: [1, heads or 1, queries, keys], or None for nothing.

        `by_rows` looks all heads up at once, which a CPU does several times faster.
        """
        if (table := self.bias_table(causal, window)) is None:
            return None
        g, index = self.g, self.distances(queries, keys, table.shape[1] // 2)
        if by_rows:
            return g.unsqueeze(
                g.op("Transpose", g.op("Gather", g.constant(table.T, self.dtype), index), perm=[2, 0, 1]), 0
            )
        return g.op("Gather", g.constant(table[None], self.dtype), index, axis=2)

    def distances(self, queries: Value, keys: Value, reach: int) -> Value:
        """[queries, keys] int32: key minus query, within `reach` either way, plus `reach`."""
        g = self.g
        distance = g.op("Sub", g.unsqueeze(g.op("Add", keys, g.constant(reach)), 0), g.unsqueeze(queries, 1))
        return g.op(
            "Min", g.op("Max", g.cast(distance, np.int32), g.constant(0, np.int32)), g.constant(2 * reach, np.int32)
        )


def soft_capped(g: GraphBuilder, x: Value, cap: float) -> Value:
    """fp32 scores or logits, bent so that they stay within `cap`. A cap of 0 leaves them as they are."""
    if not cap:
        return x
    limit = g.constant(cap, np.float32)
    return g.op("Mul", g.op("Tanh", g.op("Div", x, limit)), limit)
