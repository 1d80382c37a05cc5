"""The backend of `--backend torch --device cuda`: the GPU's shared batching and generation, over PyTorch."""

from functools import partial

import torch

from ...types import Precision
from ..gpu.backend import GpuBackend, GpuReader
from ..gpu.cpu_emulation import cpu_budget
from ..gpu.opening import open_gpu_backend
from ..gpu.shapes import DTYPES, Budget
from .device import TorchDevice, TorchProgram, avoid_attention_plans, free_gpu_memory, memory_errors
from .modules import ReaderModule
from .passes import NativePasses, TransformersPasses


def open_torch_backend(
    module: ReaderModule, device: str, precision: Precision, length: int, streams: int = 1
) -> GpuBackend:
    """On `cpu` it runs the same code in small batches, to check it."""
    place, dtype = torch.device(device), getattr(torch, DTYPES[precision].name)
    with memory_errors():
        model = (NativePasses if module.family.has_torch_layers(module.card.kind) else TransformersPasses)(module, place, dtype)
    reader = GpuReader(module.card, model.profile, precision)

    def load(device: TorchDevice, budget: Budget) -> list[TorchProgram]:
        return [TorchProgram(device, compute, capture=number > 0) for number, compute in enumerate(model.passes)]

    if place.type == "cpu":
        host, budget = TorchDevice(place), cpu_budget(model.profile, module.card)
        return GpuBackend(host, load(host, budget), reader, budget, streams)
    avoid_attention_plans()
    return open_gpu_backend(partial(TorchDevice, place), load, reader, free_gpu_memory(device), length, streams)
