"""A decoder-only model's step on a GPU under PyTorch. It takes the same named tensors as the exported graph."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ...families.position_bias import masked
from ...families.rotary import growth_table, rotary_table
from ..gpu.shapes import cache_names, estimate_memory
from .device import Tensors
from .modules import ReaderModule
from .network import Network
from .passes import Pass
from .selection import choose_tokens
from .weights import saved_config

_CANDIDATES = 16  # tokens whose logits are summed again in fp32


class CausalPasses:
    def __init__(self, module: ReaderModule, device: torch.device, dtype: torch.dtype) -> None:
        weights, model = module.model.state_dict(), module.family.architecture(saved_config(module))
        self._net = net = Network(weights, model, model.encoder, device, dtype)
        head, words = weights["lm_head.weight"], weights[net.stack.names["words"] + ".weight"]
        self._head = net.words if head.data_ptr() == words.data_ptr() else head.to(device, dtype)
        rotaries, growth = set(filter(None, net.stack.rotary)), net.stack.query_growth
        self._angles = {rotary: torch.tensor(rotary_table(rotary), device=device) for rotary in rotaries}
        self._growth = torch.tensor(growth_table(growth), device=device) if growth else None
        self.passes: list[Pass] = [self.step]
        self.profile = estimate_memory(model, net.feed, model.encoder, dtype.itemsize, joined=True)

    def step(self, tensors: Tensors) -> None:
        net, positions = self._net, tensors["positions"]
        attention, masks = net.stack.attention, self._masks(tensors)
        ids, rows = tensors["ids"][0], positions
        if (first := net.stack.rotary_of(0)) and (short := first.short_length):  # as `LongRopeBackend` marks them
            rows = torch.where((ids >= 0) & (positions < short), positions, positions + short)
            ids = torch.maximum(ids, ~ids)
        angles = {rotary: table[rows, None].chunk(2, dim=-1) for rotary, table in self._angles.items()}
        growth = None if self._growth is None else self._growth[positions, None]

        def placed(x: Tensor, norm: str, layer: int, factor: Tensor | None = None) -> Tensor:
            """[tokens, heads, size]"""
            x = x.unflatten(-1, (-1, attention.head_size))
            x = (net.norm(x.float(), norm, layer) if norm in net.stack.names else x).float()
            if rotary := net.stack.rotary_of(layer):
                pairs = len(rotary.frequencies)
                cos, sin = (part[..., :pairs] for part in angles[rotary])
                low, high, still = x.split((pairs, pairs, 2 * rotary.still_pairs), dim=-1)
                x = torch.cat((low * cos - high * sin, high * cos + low * sin, still), dim=-1)
            return (x if factor is None else x * factor).to(net.dtype)

        def attend(x: Tensor, layer: int) -> Tensor:
            query, key, value = net.linear(x, layer, "self_qkv").split(attention.widths, dim=-1)
            keys, values = (tensors[name][0] for name in cache_names(layer))
            keys[: len(x)], values[: len(x)] = placed(key, "key_norm", layer).flatten(1), value
            query = placed(query, "query_norm", layer, growth)
            return self._attend(query, keys, values, masks[net.stack.window(layer)])

        states = net.layers(net.embed(ids, positions), attend)
        choose_tokens(self._logits(states[tensors["last"]]), tensors)

    def _masks(self, tensors: Tensors) -> dict[int | None, Tensor]:
        """For each window. The heads that share their keys stand one after the other, as queries."""
        net, positions, (first, stop) = self._net, tensors["positions"], tensors["readers"]
        tokens, masks = torch.arange(len(positions), device=positions.device)[:, None], {}
        for window in {net.stack.window(layer) for layer in range(net.stack.layers)}:
            hidden = (tokens < first) | (tokens >= stop)
            if window is not None:
                hidden |= tensors["key_positions"] < positions[:, None] - window
            mask = hidden.to(net.dtype) * masked("float16" if net.dtype == torch.float16 else "float32")
            masks[window] = mask.repeat(net.stack.attention.heads // net.stack.attention.kv_heads, 1)
        return masks

    def _attend(self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        attention, tokens = self._net.stack.attention, len(query)
        query = query.transpose(0, 1).reshape(1, attention.kv_heads, -1, attention.head_size)
        keys, values = (x.unflatten(-1, (attention.kv_heads, -1)).transpose(0, 1)[None] for x in (keys, values))
        if cap := attention.score_cap:  # which no fused kernel of PyTorch has
            scores = (query.float() @ keys.float().mT).mul_(attention.scale / cap).tanh_().mul_(cap).add_(mask)
            out = scores.softmax(dim=-1).to(values.dtype) @ values
        else:
            out = scaled_dot_product_attention(query, keys, values, mask, scale=attention.scale)
        return out.reshape(attention.heads, tokens, -1).transpose(0, 1).flatten(1)

    def _logits(self, states: Tensor) -> Tensor:
        """In fp32. Half precision would round close logits to one value, so the best few are computed again."""
        logits = (states @ self._head.T).float()
        if states.dtype != torch.float32:
            best = logits.topk(_CANDIDATES).indices
            logits.scatter_(1, best, (self._head[best].float() @ states.float()[..., None])[..., 0])
        return cap * torch.tanh(logits / cap) if (cap := self._net.model.logit_cap) else logits
