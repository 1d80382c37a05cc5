"""A decoder-only model's attention on a GPU: one fused operator from a call's tokens to the whole KV cache."""

from functools import cache

import numpy as np

from ...engine.backends.gpu.shapes import cache_names, tensorrt_fuses
from ...engine.families.position_bias import masked
from ..layers.builder import Value
from ..layers.network import Network, soft_capped
from .gpu_attention import AttentionForm


class CacheAttention:
    """Its inputs are `GpuModelRunner`'s. In no form is a score rounded to half precision."""

    def __init__(self, net: Network, form: AttentionForm, positions: Value) -> None:
        g, attention = net.g, net.attention
        self._net, self._positions = net, positions
        self._form = "plain" if form == "split" and not tensorrt_fuses(attention) else form
        self._together = attention.heads // attention.kv_heads
        first, stop = g.split(g.cast(g.input("readers", np.int32, [2, "keys"]), np.int64), 2, axis=0)
        tokens = g.unsqueeze(g.positions(positions, 0), 1)
        self._seen = g.op("And", g.op("GreaterOrEqual", tokens, first), g.op("Less", tokens, stop))
        if any(window is not None for window in net.stack.windows):
            self._behind = g.op("Sub", g.unsqueeze(positions, 1), g.input("key_positions", np.int32, ["keys"]))
        self._mask = cache(self._write_mask)

    def __call__(self, x: Value, layer: int) -> Value:
        query, *new = self._net.query_key_value(x, layer, self._positions)
        key, value = map(self._with_past, cache_names(layer), new)
        attend = {"joined": self._joined, "split": self._split, "plain": self._plain}[self._form]
        return attend(query, key, value, self._mask(self._net.stack.window(layer)))

    def _with_past(self, name: str, new: Value) -> Value:
        """[1, keys, channels]. TensorRT updates only a cache of one fixed length in place. It also lays keys out anew
        for any attention of several queries, and joins the new ones in that same pass."""
        g, dtype, channels = self._net.g, self._net.dtype, self._net.attention.widths[1]
        if self._form == "joined":
            keys = g.op("TensorScatter", g.input(name, dtype, [1, "keys", channels]), new, axis=-2)
            g.output(f"new_{name}", keys, dtype, [1, "keys", channels])
            return keys
        g.output(f"written_{name}", new, dtype, [1, "tokens", channels])
        return g.op("Concat", new, g.input(name, dtype, [1, "past", channels]), axis=1)

    def _write_mask(self, window: int | None) -> Value:
        """[1, 1, queries, keys]"""
        g, seen = self._net.g, self._seen
        if window is not None:
            seen = g.op("And", seen, g.op("LessOrEqual", self._behind, g.constant(window, np.int32)))
        if self._form == "split":
            return g.unsqueeze(seen, 0, 1)
        dtype = self._net.dtype if self._form == "joined" else np.float32
        mask = g.op("Where", seen, g.constant(0, dtype), g.constant(masked(dtype), dtype))
        return g.unsqueeze(g.op("Concat", *[mask] * self._together, axis=0), 0, 1)

    def _joined(self, query: Value, key: Value, value: Value, mask: Value) -> Value:
        """Beside a mask, ONNX Runtime would copy the cache for each head that shares it. So those become queries."""
        g, attention = self._net.g, self._net.attention
        groups, size = attention.kv_heads, attention.head_size
        query = g.op("Transpose", g.reshape(query, -1, groups, self._together, size), perm=[2, 0, 1, 3])
        how = {"q_num_heads": groups, "kv_num_heads": groups, "scale": attention.scale, "softcap": attention.score_cap}
        out = g.op("Attention", g.reshape(query, 1, -1, groups * size), key, value, mask, **how)
        out = g.op("Transpose", g.reshape(out, self._together, -1, groups, size), perm=[1, 2, 0, 3])
        return g.reshape(out, 1, -1, attention.widths[0])

    def _split(self, query: Value, key: Value, value: Value, mask: Value) -> Value:
        """TensorRT's fused fp16 kernel sums in fp32 only where the inputs of its products are cast up."""
        net = self._net
        wide = np.float32 if net.dtype == np.float16 else net.dtype
        parts = (net.convert(self._by_head(part), net.dtype, wide) for part in (query, key, value))
        return self._by_token(
            net.convert(net.g.op("Attention", *parts, mask, scale=net.attention.scale), wide, net.dtype)
        )

    def _plain(self, query: Value, key: Value, value: Value, mask: Value) -> Value:
        """Unfused, and so in fp32."""
        net, g, attention = self._net, self._net.g, self._net.attention
        query, key, value = (net.convert(self._by_head(part), net.dtype, np.float32) for part in (query, key, value))
        query = g.reshape(query, 1, attention.kv_heads, -1, attention.head_size)
        query = g.op("Mul", query, g.constant(attention.scale, np.float32))
        scores = soft_capped(g, g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2])), attention.score_cap)
        out = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask), axis=-1), value)
        out = g.reshape(out, 1, attention.heads, -1, attention.head_size)
        return self._by_token(net.convert(out, np.float32, net.dtype))

    def _by_head(self, x: Value) -> Value:
        g = self._net.g
        return g.op("Transpose", g.reshape(x, 0, 0, -1, self._net.attention.head_size), perm=[0, 2, 1, 3])

    def _by_token(self, x: Value) -> Value:
        g = self._net.g
        return g.reshape(g.op("Transpose", x, perm=[0, 2, 1, 3]), 0, 0, self._net.attention.widths[0])
