"""Attention in the form that each GPU runtime fuses. Padding is hidden by lengths, so no mask has rows and queries."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ...engine.families.position_bias import masked
from ...engine.types import Precision, Target
from ..layers.builder import Value
from ..layers.network import Network

# joined: the Attention operator on [rows, length, heads * size], which spares the CUDA provider its transposes.
# split: the same on [rows, heads, length, size], the only layout that TensorRT documents. Its parser drops the lengths,
#     so the plan's builder gives them to every such node. Beside a bias it ignores them, with no warning.
# plain: MatMul, Softmax, MatMul, which TensorRT fuses too. It serves for a bias, and in fp32, where the operator fails.
AttentionForm = Literal["joined", "split", "plain"]


def attention_form(target: Target, precision: Precision) -> AttentionForm:
    return "joined" if target == "cuda" else "plain" if precision == "fp32" else "split"


class Visible(NamedTuple):
    """Which keys a query sees."""

    keys: Value | None  # their positions, which only the plain form needs
    lengths: Value | None = None  # [rows] int64: the keys that are not padding
    bias: Value | None = None  # added to the scores
    causal: bool = False  # only in the joined form; the others have it in their bias


class AttentionWriter:
    """Writes one kind of attention, for every layer of a stack."""

    def __init__(self, net: Network, form: AttentionForm, visible: Visible) -> None:
        form = "plain" if form == "split" and visible.bias else form
        self._net, self._form, self._visible = net, form, visible
        self._added = [visible.bias] if visible.bias else []
        if form == "plain" and visible.lengths:
            g = net.g
            real = g.op("Less", visible.keys, g.unsqueeze(visible.lengths, 1))
            padding = g.op("Where", real, g.constant(0, net.dtype), g.constant(masked(net.dtype), net.dtype))
            self._added.append(g.unsqueeze(padding, 1, 2))

    def laid_out(self, x: Value) -> Value:
        """Queries, keys or values [rows, length, heads * size], as `attend` takes them."""
        if self._form == "joined":
            return x
        g, attention = self._net.g, self._net.attention
        return g.op("Transpose", g.reshape(x, 0, 0, attention.heads, attention.head_size), perm=[0, 2, 1, 3])

    def attend(self, query: Value, key: Value, value: Value) -> Value:
        """[rows, length, heads * size]"""
        net, g, visible = self._net, self._net.g, self._visible
        heads, scale = net.attention.heads, net.attention.scale
        others = visible.bias, None, None, visible.lengths  # the two between are a past
        if self._form == "joined":
            sizes = {"q_num_heads": heads, "kv_num_heads": heads}
            return g.op("Attention", query, key, value, *others, scale=scale, is_causal=int(visible.causal), **sizes)
        # TensorRT's fused fp16 kernel sums in fp32 only where the inputs of its products are cast up.
        wide = np.float32 if net.dtype == np.float16 else net.dtype
        up, down = partial(net.convert, have=net.dtype, want=wide), partial(net.convert, have=wide, want=net.dtype)
        if self._form == "split":
            out = down(g.op("Attention", up(query), up(key), up(value), *others, scale=scale))
        else:
            scaled = g.op("Mul", query, g.constant(scale, net.dtype))
            scores = down(g.op("MatMul", up(scaled), up(g.op("Transpose", key, perm=[0, 1, 3, 2]))))
            for added in self._added:
                scores = g.op("Add", scores, added)
            out = down(g.op("MatMul", up(g.op("Softmax", scores, axis=-1)), up(value)))
        return g.reshape(g.op("Transpose", out, perm=[0, 2, 1, 3]), 0, 0, heads * net.attention.head_size)
