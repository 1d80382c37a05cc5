"""What a GPU computes under PyTorch. Each pass takes the same named tensors as the exported graph of its name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...artifacts.folder import MemoryProfile
from ...types import LENGTH
from ..gpu.shapes import CACHE_LENGTH, cache_names, estimate_memory, memory_names
from .attention import Attender, up_to_lengths
from .device import Tensors
from .modules import DecoderSpanModule, GenerativeModule, ReaderModule
from .network import Attend, Network, linear_layer
from .selection import choose_tokens, search_spans
from .weights import saved_config

Pass = Callable[[Tensors], None]


class NativePasses:
    """It copies what it needs of `module`, which stays as it is."""

    def __init__(self, module: ReaderModule, device: torch.device, dtype: torch.dtype) -> None:
        weights, self._card = module.model.state_dict(), module.card
        model = module.family.architecture(saved_config(module))
        generates = isinstance(module, GenerativeModule)
        self._encoder = Network(weights, model, model.encoder, device, dtype)
        self.passes: list[Pass] = [self.encoder_spans]
        if generates or isinstance(module, DecoderSpanModule):
            assert model.decoder
            self._decoder = Network(weights, model, model.decoder, device, dtype)
            self.passes = [self.encoder_states, self.decoder_step] if generates else [self.decoder_spans]
        if generates:
            weights["head.weight"] = weights["lm_head.weight"] * model.output_scale
            weights |= {"head.bias": weights["final_logits_bias"][0]} if "final_logits_bias" in weights else {}
        self._head = linear_layer(weights, ["head" if generates else "qa_outputs"], device, torch.float32)
        cached = model.decoder if generates else None
        self.profile = estimate_memory(model, self._encoder.feed, cached, dtype.itemsize, joined=True)

    def _encode(self, tensors: Tensors) -> tuple[Tensor, Tensor]:
        """The states, and their positions."""
        net, ids = self._encoder, tensors["ids"]
        positions = torch.arange(ids.shape[1], device=ids.device)
        bias, width = net.position_bias(positions, positions), len(positions)
        attend = up_to_lengths(
            net.stack.attention, tensors["lengths"], width, width, net.dtype, None if bias is None else bias[None]
        )
        return net.layers(net.embed(ids, positions, tensors["bounds"]), _self_attention(net, attend)), positions

    def encoder_spans(self, tensors: Tensors) -> None:
        search_spans(self._head(self._encode(tensors)[0].float()), tensors)

    def decoder_spans(self, tensors: Tensors) -> None:
        net, ids, (memory, positions) = self._decoder, tensors["ids"], self._encode(tensors)
        attention, width = net.stack.attention, len(positions)
        # Padding comes last, so the causal mask already hides it from every real token.
        bias = net.position_bias(positions, positions) if net.model.relative_positions else None
        earlier = Attender(attention, causal=True) if bias is None else Attender(attention, bias[None])
        cross = up_to_lengths(attention, tensors["lengths"], width, width, net.dtype)

        def attend_memory(x: Tensor, layer: int) -> Tensor:
            key, value = (net.linear(memory, layer, role) for role in ("cross_key", "cross_value"))
            return cross(net.linear(x, layer, "cross_query"), key, value)

        shifted = torch.cat((torch.full_like(ids[:, :1], self._card.decoder_prefix[0]), ids[:, :-1]), dim=1)
        states = net.layers(net.embed(shifted, positions), _self_attention(net, earlier), attend_memory)
        search_spans(self._head(states.float()), tensors)

    def encoder_states(self, tensors: Tensors) -> None:
        """The slots past the batch's width keep what they held, which the lengths hide."""
        states = self._encode(tensors)[0]
        for layer in range(self._decoder.stack.layers):
            for name, role in zip(memory_names(layer), ("cross_key", "cross_value"), strict=True):
                tensors[name][:, : states.shape[1]] = self._decoder.linear(states, layer, role)

    def decoder_step(self, tensors: Tensors) -> None:
        net, positions = self._decoder, tensors["position"]
        bias = net.position_bias(positions, torch.arange(CACHE_LENGTH, device=positions.device))
        assert bias is not None
        earlier = Attender(net.stack.attention, bias.transpose(0, 1)[:, :, None])
        slots = tensors[memory_names(0)[0]].shape[1]
        cross = up_to_lengths(net.stack.attention, tensors["bounds"][:, LENGTH], 1, slots, net.dtype)

        def attend_self(x: Tensor, layer: int) -> Tensor:
            query, *new = net.linear(x, layer, "self_qkv").chunk(3, dim=-1)
            caches = [tensors[name] for name in cache_names(layer)]
            for cache, update in zip(caches, new, strict=True):
                cache.scatter_(1, positions[:, None, None].expand_as(update), update)
            return earlier(query, *caches)

        def attend_memory(x: Tensor, layer: int) -> Tensor:
            return cross(net.linear(x, layer, "cross_query"), *(tensors[name] for name in memory_names(layer)))

        states = net.layers(net.embed(tensors["tokens"], positions[:, None]), attend_self, attend_memory)
        choose_tokens(self._head(states[:, 0].float()), tensors)


def _self_attention(net: Network, attend: Attender) -> Attend:
    return lambda x, layer: attend(*net.linear(x, layer, "self_qkv").chunk(3, dim=-1))


class TransformersPasses:
    """A span model of any other family, in transformers' layers under autocast. It moves and changes `module`."""

    def __init__(self, module: ReaderModule, device: torch.device, dtype: torch.dtype) -> None:
        head: Any = getattr(module.model, module.family.span_head)
        for layer in module.modules():
            if isinstance(layer, torch.nn.Linear) and layer is not head:
                layer.to(dtype)  # once, or autocast would do it in every call
        full_precision = torch.autocast(device.type, enabled=False)(head.forward)
        head.forward = lambda states: full_precision(states.float())
        self._module, self._dtype = module.eval().to(device), dtype
        self.passes: list[Pass] = [self.encoder_spans]
        self.profile = MemoryProfile(0, 0, 0, 1 << 20, 80 * module.model.config.hidden_size, 16 * module.heads)

    def encoder_spans(self, tensors: Tensors) -> None:
        ids = tensors["ids"].long()
        with torch.autocast(ids.device.type, self._dtype, self._dtype != torch.float32):
            logits = self._module.read(ids, tensors["bounds"])
        search_spans(logits, tensors)
