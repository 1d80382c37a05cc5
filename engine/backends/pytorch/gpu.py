"""The backend of `--backend torch --device cuda`: the GPU's shared batching and generation, over PyTorch."""

from functools import partial

import torch

from ...families.family import UnsupportedError
from ...types import Precision
from ..causal.long_rope import with_long_rope
from ..gpu.assembly import AnyBudget, device_backend
from ..gpu.backend import GpuReader
from ..gpu.cpu_emulation import cpu_budget
from ..gpu.opening import open_gpu_backend, require_room
from ..gpu.shapes import DTYPES
from ..protocol import Backend
from .causal_pass import CausalPasses
from .cpu import transformers_backend
from .device import TorchDevice, TorchProgram, avoid_attention_plans, free_gpu_memory, memory_errors
from .modules import CausalModule, GenerativeModule, ReaderModule
from .passes import NativePasses, TransformersPasses
from .weights import saved_config


def has_own_layers(module: ReaderModule) -> bool:
    """Whether a GPU runs a copy of its weights in qaeval's layers. Any other module is moved and changed."""
    if not (module.family.builds(module.card.kind) and module.family.own_torch_layers):
        return False
    try:
        module.family.architecture(saved_config(module))
    except UnsupportedError:
        return False
    return True


def open_torch_backend(
    module: ReaderModule, device: str, precision: Precision, length: int, streams: int = 1
) -> Backend:
    """On `cpu` it runs the same code in small batches, to check it."""
    place, dtype = torch.device(device), getattr(torch, DTYPES[precision].name)
    model: NativePasses | CausalPasses | TransformersPasses
    if place.type != "cpu":
        size = sum(parameter.numel() for parameter in module.parameters()) * dtype.itemsize
        held = sum(p.nbytes for p in module.parameters() if p.device.type != "cpu" and p.dtype == dtype)
        require_room(module.card.name, size, free_gpu_memory(device) + held)
    with memory_errors():
        if has_own_layers(module):
            model = (CausalPasses if isinstance(module, CausalModule) else NativePasses)(module, place, dtype)
        elif isinstance(module, CausalModule | GenerativeModule):
            for parameter in module.parameters():  # buffers, such as rotary frequencies, stay in fp32
                parameter.data = parameter.data.to(dtype)
            return transformers_backend(module.to(place))
        else:
            model = TransformersPasses(module, place, dtype)
    reader = GpuReader(module.card, model.profile, precision)

    def load(device: TorchDevice, budget: AnyBudget) -> list[TorchProgram]:
        return [TorchProgram(device, compute, capture=number > 0) for number, compute in enumerate(model.passes)]

    if place.type == "cpu":
        host, budget = TorchDevice(place), cpu_budget(reader)
        backend = device_backend(host, load(host, budget), reader, budget, streams)
    else:
        avoid_attention_plans()
        backend = open_gpu_backend(partial(TorchDevice, place), load, reader, free_gpu_memory(device), length, streams)
    short = module.family.short_length(saved_config(module)) if isinstance(module, CausalModule) else None
    return with_long_rope(backend, short, marks=True)
