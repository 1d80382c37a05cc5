"""A decoder-only model's step on a GPU under PyTorch. It takes the same named tensors as the exported graph."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ...families.rotary import rotary_table
from ..gpu.causal import pool_names
from ..gpu.shapes import estimate_memory
from .device import Tensors
from .modules import ReaderModule
from .network import Network, linear_layer
from .passes import Pass
from .selection import choose_tokens
from .weights import saved_config


class CausalPasses:
    def __init__(self, module: ReaderModule, device: torch.device, dtype: torch.dtype) -> None:
        weights, model = module.model.state_dict(), module.family.architecture(saved_config(module))
        self._net = Network(weights, model, model.encoder, device, dtype)
        self._head = linear_layer(weights, ["lm_head"], device, torch.float32)
        (rotary,) = set(model.encoder.rotary)
        self._angles = torch.tensor(rotary_table(rotary), device=device)
        self.passes: list[Pass] = [self.step]
        feed = len(weights[model.encoder.names["up"].format(0) + ".weight"])
        self.profile = estimate_memory(model, feed, model.encoder, dtype.itemsize, joined=True)

    def step(self, tensors: Tensors) -> None:
        net, ids, slots, cached = self._net, tensors["ids"], tensors["slots"], tensors["cached"][:, None]
        attention, together = net.stack.attention, net.stack.attention.heads // net.stack.attention.kv_heads
        own = cached + torch.arange(ids.shape[1], device=ids.device)
        earlier = torch.arange(slots.shape[1], device=ids.device)
        behind = own[..., None] - torch.cat((torch.where(earlier < cached, earlier, 1 << 30), own), dim=1)[:, None]
        behind = behind.repeat(1, together, 1)[:, None]  # the heads that share their keys stand one after the other
        windows = {net.stack.window(layer) for layer in range(net.stack.layers)}
        seen = {window: behind >= 0 if window is None else (behind >= 0) & (behind <= window) for window in windows}
        cos, sin = self._angles[own.clamp(max=len(self._angles) - 1)][:, :, None].chunk(2, dim=-1)

        def rotated(x: Tensor, norm: str, layer: int) -> Tensor:
            x = x.unflatten(-1, (-1, attention.head_size)).float()
            low, high = (net.norm(x, norm, layer) if norm in net.stack.names else x).chunk(2, dim=-1)
            return torch.cat((low * cos - high * sin, high * cos + low * sin), dim=-1).to(net.dtype).flatten(2)

        def attend(x: Tensor, layer: int) -> Tensor:
            query, key, value = net.linear(x, layer, "self_qkv").split(attention.widths, dim=-1)
            pool, written = (tensors[name] for name in pool_names(layer))
            written.copy_(torch.cat((rotated(key, "key_norm", layer), value), dim=-1))
            memory = torch.cat((pool[slots], written), dim=1).unflatten(-1, (2, attention.kv_heads, -1))
            key, value = memory.permute(2, 0, 3, 1, 4)
            query = rotated(query, "query_norm", layer).unflatten(-1, (attention.kv_heads, together, -1))
            mask = seen[net.stack.window(layer)]
            out = scaled_dot_product_attention(
                query.permute(0, 2, 3, 1, 4).flatten(2, 3), key, value, mask, scale=attention.scale
            )
            return out.unflatten(2, (together, -1)).permute(0, 3, 1, 2, 4).flatten(2)

        states = net.layers(net.embed(ids, own), attend)
        choose_tokens(self._head(states.flatten(0, 1)[tensors["last"]].float()), tensors)
