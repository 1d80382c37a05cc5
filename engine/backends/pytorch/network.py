"""One stack of a native family in plain PyTorch operations, from the traits that the family declares.

transformers' own layers take masks, keep one position for all rows and make the host wait, so a GPU runs these.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from transformers.activations import ACT2FN

from ...families.architecture import Architecture, Stack
from ...families.position_bias import bias_table
from ...types import FIRST_SEGMENT
from .attention import HIDDEN

Attend = Callable[[Tensor, int], Tensor]  # states and the layer's number in; the heads' joined outputs out
Linear = Callable[[Tensor], Tensor]

_JOINED = {"self_qkv": ("self_query", "self_key", "self_value")}
_SELF = ("self_qkv", "self_out", "gate", "up", "down")
_CROSS = ("cross_query", "cross_key", "cross_value", "cross_out")
_TO_STREAM = ("self_out", "cross_out", "down")
_TABLES = ("positions", "segments", "position_bias")
_TANH_GELUS = ("gelu_new", "gelu_fast")  # which transformers computes in several passes


def _split_part(module: str) -> tuple[str, int, int]:
    """A name of `parts_of` as its layer, its number and how many there are."""
    name, _, part = module.removesuffix("]").partition("[")
    number, count = map(int, (part or "0/1").split("/"))
    return name, number, count


def _stored(weights: Mapping[str, Tensor], module: str, part: str = "weight") -> Tensor:
    name, number, count = _split_part(module)
    return weights[f"{name}.{part}"].chunk(count)[number]


def linear_layer(weights: Mapping[str, Tensor], modules: list[str], device: torch.device, dtype: torch.dtype) -> Linear:
    """The `modules` side by side, as one product."""

    def joined(part: str) -> Tensor:
        first, *others = (_stored(weights, module, part).to(device, dtype) for module in modules)
        return torch.cat((first, *others)) if others else first

    bias = joined("bias") if f"{_split_part(modules[0])[0]}.bias" in weights else None
    return partial(functional.linear, weight=joined("weight"), bias=bias)


class Network:
    """Products run in `dtype`. A residual stream that outgrows half precision stays in fp32, and in fp16 so do the
    products that write to it."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        model: Architecture,
        stack: Stack,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.model, self.stack, self.dtype = model, stack, dtype
        self._stream = torch.float32 if model.fp32_residual else dtype
        self._wide = self._stream if dtype == torch.float16 else dtype
        decodes, names = stack is model.decoder, stack.names
        self._activate = ACT2FN["gelu_pytorch_tanh" if model.activation in _TANH_GELUS else model.activation]
        self._linears: dict[tuple[str, int], Linear] = {}
        self._norms: dict[tuple[str, int], list[Tensor]] = {}
        for layer in range(stack.layers):
            for role in (*_SELF, *_CROSS * decodes, *["embedding_projection"] * (layer == 0)):
                if modules := [names[part].format(layer) for part in _JOINED.get(role, [role]) if part in names]:
                    wide = role in _TO_STREAM
                    self._linears[role, layer] = linear_layer(weights, modules, device, self._wide if wide else dtype)
            for role in (role for role in names if role.endswith("_norm")):
                keys = (f"{names[role].format(layer)}.{part}" for part in ("weight", "bias"))
                parts = [weights[key].to(device, self._stream) for key in keys if key in weights]
                self._norms[role, layer] = [scale + model.norm.offset for scale in parts[:1]] + parts[1:]
        tables = {role: weights[f"{names[role]}.weight"] for role in _TABLES if role in names}
        # A decoder-only model's embedding can be most of its weights, and is often its head too.
        self.words = weights[f"{names['words']}.weight"].to(device, dtype if model.decoder_only else self._stream)
        self.feed = len(_stored(weights, names["up"].format(0)))
        learned = tables.pop("position_bias").cpu().numpy() if model.relative_positions else None
        self._tables = {role: table.to(device, self._stream) for role, table in tables.items()}
        table = bias_table(model.relative_positions, learned, decodes, HIDDEN)
        self._bias = None if table is None else torch.tensor(table).to(device, dtype).contiguous()

    def linear(self, x: Tensor, layer: int, role: str) -> Tensor:
        return self._linears[role, layer](x)

    def norm(self, x: Tensor, role: str, layer: int = 0) -> Tensor:
        return self._stream_norm(x, role, layer).to(self.dtype)

    def _stream_norm(self, x: Tensor, role: str, layer: int) -> Tensor:
        weights, epsilon = self._norms[role, layer], self.model.norm.epsilon
        if self.model.norm.form == "rms":
            return functional.rms_norm(x, x.shape[-1:], weights[0], epsilon)
        return functional.layer_norm(x, x.shape[-1:], weights[0], weights[1], epsilon)

    def embed(self, ids: Tensor, positions: Tensor, bounds: Tensor | None = None) -> Tensor:
        x = functional.embedding(ids, self.words).to(self._stream)
        x = x if self.model.embedding_scale == 1 else x * self.model.embedding_scale
        if not self.model.learned_positions:
            return x
        if "segments" in self._tables:
            if self.model.segments and bounds is not None:
                second = positions >= bounds[:, FIRST_SEGMENT, None]
                x = x + functional.embedding(second.int(), self._tables["segments"])
            else:
                x = x + self._tables["segments"][0]
        x = x + functional.embedding(positions + self.model.learned_positions.first, self._tables["positions"])
        x = self.norm(x, "embedding_norm") if "embedding_norm" in self.stack.names else x
        return self.linear(x, 0, "embedding_projection") if "embedding_projection" in self.stack.names else x

    def position_bias(self, queries: Tensor, keys: Tensor) -> Tensor | None:
        """[heads or 1, queries, keys], which in a decoder hides the later keys. None where nothing is added."""
        if self._bias is None:
            return None
        reach = self._bias.shape[1] // 2
        index = (keys + reach - queries[:, None]).clamp(0, 2 * reach)
        return self._bias.index_select(1, index.flatten()).unflatten(1, index.shape)

    def layers(self, x: Tensor, attend_self: Attend, attend_memory: Attend | None = None) -> Tensor:
        for layer in range(self.stack.layers):
            x = self._sublayer(x, layer, "self_norm", attend_self, "self_out")
            if attend_memory:
                x = self._sublayer(x, layer, "cross_norm", attend_memory, "cross_out")
            x = self._sublayer(x, layer, "feed_norm", self._expand, "down")
        return self.norm(x, "final_norm") if "final_norm" in self.stack.names else x

    def _sublayer(self, x: Tensor, layer: int, norm: str, body: Attend, out: str) -> Tensor:
        if self.model.norm.first:
            y = self.linear(body(self.norm(x, norm, layer), layer).to(self._wide), layer, out)
            normed = f"{out}_norm" in self.stack.names
            return x + (self._stream_norm(y.to(self._stream), f"{out}_norm", layer) if normed else y)
        return self.norm(x + self.linear(body(x, layer), layer, out), norm, layer)

    def _expand(self, x: Tensor, layer: int) -> Tensor:
        up = self.linear(x, layer, "up").to(self._wide)
        if "gate" in self.stack.names:
            return self._activate(self.linear(x, layer, "gate").to(self._wide)) * up
        return self._activate(up)
