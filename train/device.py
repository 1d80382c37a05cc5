"""What a training takes from the hardware: the device, mixed precision, and the size of a micro-batch."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState, is_initialized

from ..engine.artifacts.card import Card
from ..engine.backends.choice import find_gpu
from ..engine.backends.pytorch.device import avoid_attention_plans, free_gpu_memory
from ..engine.backends.pytorch.modules import ReaderModule
from ..engine.backends.registry import BACKENDS
from ..engine.families import get_family
from ..engine.types import FloatPrecision
from ..engine.utils import hardware
from ..engine.utils.errors import InputError, flag
from .recipe import LENGTH

_CPU_TOKENS = 1024  # larger pieces only fall out of the cache
_GPU_TOKENS = 1 << 15
# On a CPU these keep a kernel for each of up to 1,024 shapes. Nearly every micro-batch has a new one, and the entries
# pin freed memory, so it would grow with the updates. One layer's kernels are all that is used again.
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")


@dataclass(frozen=True)
class TrainDevice:
    accelerator: Any
    precision: FloatPrecision

    @property
    def on_gpu(self) -> bool:
        return self.accelerator.device.type == "cuda"

    def free_memory(self) -> int:
        if not self.on_gpu:
            return hardware.free_memory() // self.accelerator.num_processes
        return free_gpu_memory(str(self.accelerator.device))

    def fit(self, module: ReaderModule, checkpointing: bool) -> tuple[int, bool]:
        """Tokens in a micro-batch, and whether to recompute activations: as asked, or where one input would not fit."""
        if checkpointing and not module.model.supports_gradient_checkpointing:
            raise InputError(
                f"transformers cannot recompute the activations of {module.card.family}. Leave out "
                f"{flag('gradient-checkpointing')}."
            )
        # A weight that learns also has its gradient and Adam's two averages.
        size, free = sum(p.numel() * (16 if p.requires_grad else 4) for p in module.parameters()), self.free_memory()
        if self.on_gpu and size >= free:
            lora = f"give {flag('lora', 16)}, " * all(p.requires_grad for p in module.parameters())
            raise InputError(
                f"Training {module.card.name} takes {size / 1e9:.2f} GB for its weights and their optimiser, and the "
                f"GPU has {free / 1e9:.2f} GB free. Free some, {lora}or use a smaller model."
            )
        room = 0.7 * (free - size)
        # An upper estimate: a token keeps a few copies of each product's output, and each attention's scores.
        widths = [
            layer.out_features
            for name, layer in module.named_modules()
            if isinstance(layer, torch.nn.Linear) and "lm_head" not in name and "lora_" not in name
        ]
        per_token = 12 * sum(widths) + 2 * len(widths) * module.heads * LENGTH
        checkpointing = checkpointing or (room < per_token * LENGTH and module.model.supports_gradient_checkpointing)
        fits = int(room / (per_token / 5 if checkpointing else per_token))
        return max(LENGTH, min(fits, _GPU_TOKENS if self.on_gpu else _CPU_TOKENS)), checkpointing


def open_device(card: Card, device: str | None, precision: FloatPrecision | None) -> TrainDevice:
    if device not in (None, "cpu", "cuda"):
        raise InputError(
            f"{flag('device', device)}: give cpu or cuda. CUDA_VISIBLE_DEVICES chooses among several GPUs."
        )
    gpu = find_gpu(device)
    if gpu and (problem := BACKENDS["torch", "cuda"].gpu_problem(gpu)):
        raise InputError(f"{gpu.name} cannot be used for training. {problem} Or give {flag('device', 'cpu')}.")
    usable: list[FloatPrecision] = ["fp32"]  # the last is the default
    if gpu and not get_family(card.family).overflows_in_fp16:
        usable.append("fp16")
    if gpu.has_bf16 if gpu else hardware.cpu_has_bf16():
        usable.append("bf16")
    if precision not in (None, *usable):
        raise InputError(
            f"{flag('precision', precision)} cannot train {card.name} on this device. Give {' or '.join(usable)}."
        )
    precision = precision or usable[-1]
    avoid_attention_plans()
    for name in _KERNEL_CACHES:
        os.environ.setdefault(name, "32")
    mixed = "no" if precision == "fp32" else precision
    if is_initialized() and AcceleratorState().mixed_precision != mixed:  # an earlier training's, in this process
        AcceleratorState._reset_state()
    accelerator = Accelerator(
        cpu=gpu is None,
        mixed_precision=mixed,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],  # LayerDrop skips some
    )
    return TrainDevice(accelerator, precision)
