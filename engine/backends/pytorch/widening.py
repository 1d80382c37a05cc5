"""Runs a model in fp32 while its weights stay in the half precision that they were stored in."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear
from torch.utils._pytree import tree_map_only

_BLOCK = 1 << 20  # the elements of a matrix that are widened at a time
_DESCRIBING = Tensor.device.__get__, Tensor.shape.__get__, Tensor.is_floating_point  # type: ignore[attr-defined]


class _Widened(Tensor):
    """To every operation this is an fp32 tensor. The fp32 copy lasts only as long as the operation."""

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function == Tensor.dtype.__get__:  # type: ignore[attr-defined]
                return torch.float32
            if function in _DESCRIBING:
                return function(*args, **kwargs or {})
            if function is embedding:
                return embedding(*args, **kwargs or {}).float()
            if function is linear and not kwargs and not isinstance(args[0], cls):
                return _linear(*args)
            args, kwargs = tree_map_only(cls, Tensor.float, (args, kwargs or {}))
            return function(*args, **kwargs)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    blocks = weight.split(max(1, _BLOCK // weight.shape[1]))
    scratch = x.new_empty(blocks[0].shape)
    product = torch.cat([linear(x, scratch[: len(block)].copy_(block)) for block in blocks], dim=-1)
    return product if bias is None else product + bias


def compute_in_fp32(model: Any) -> None:
    """From here on, `model` gives the results of one that was loaded in fp32. It can no longer be saved or trained."""
    from accelerate import init_empty_weights

    if all(parameter.dtype == torch.float32 for parameter in model.parameters()):
        return
    for layer in model.modules():
        if hasattr(getattr(layer, "config", None), "dtype"):
            layer.config.dtype = torch.float32
    with init_empty_weights(include_buffers=False):  # for the tables and scales that no checkpoint stores
        twin = type(model)(copy.deepcopy(model.config))
    stored = model.state_dict()
    for name, buffer in list(model.named_buffers(remove_duplicate=False)):
        if buffer.is_floating_point():
            owner, _, own = name.rpartition(".")
            setattr(model.get_submodule(owner), own, buffer.float() if name in stored else twin.get_buffer(name))
    for layer in model.modules():
        for name, parameter in list(layer.named_parameters(recurse=False)):
            weight = parameter.detach()
            layer._parameters[name] = weight.as_subclass(_Widened) if weight.ndim > 1 else weight.float()
