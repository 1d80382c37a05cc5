"""PyTorch on padded batches, under autocast: the backend of `--backend torch --device cuda`."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...artifacts.folder import MemoryProfile, Precision
from ..gpu.shapes import CACHE_LENGTH, Budget
from ..protocol import FINISHED, MAX_MARGIN, Batch, OutOfMemoryError, Spans, Tokens
from ..search import best_spans
from .modules import ReaderModule

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def free_gpu_memory(device: str) -> int:
    """With what PyTorch's allocator holds and does not use."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def avoid_attention_plans() -> None:
    """cuDNN's attention, the default on an H100, builds a plan for each new shape, and nearly every batch has one."""
    torch.backends.cuda.enable_cudnn_sdp(False)


@dataclass
class _Generation:
    bounds: torch.Tensor
    memory: torch.Tensor
    cache: Any = None


class TorchGpuBackend:
    """Norms, the residual stream and the output layers stay in fp32, as in the exported graphs."""

    def __init__(self, module: ReaderModule, device: str, precision: Precision, free_memory: int) -> None:
        self._device, self._dtype = torch.device(device), _DTYPES[precision]
        avoid_attention_plans()
        weights = sum(4 * parameter.numel() for parameter in module.parameters())
        memory = int(0.7 * (free_memory - weights))
        self.threads: Executor = ThreadPoolExecutor(1)
        self.limits = Budget.fit(_geometry(module), module.card.max_length, memory).limits
        head = module.model.lm_head if module.card.generative else module.model.qa_outputs
        for layer in module.modules():
            if isinstance(layer, torch.nn.Linear) and layer is not head:
                layer.to(self._dtype)  # once, or autocast would do it in every call
        full_precision = torch.autocast(self._device.type, enabled=False)(head.forward)
        head.forward = lambda states: full_precision(states.float())
        with self._computing():
            self._module = module.eval().to(self._device)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        try:
            with torch.no_grad(), torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
                yield
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError("The GPU is out of memory.") from error

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.long, device=self._device)

    def spans(self, batch: Batch, cap: int) -> Spans:
        with self._computing():
            logits = self._module.span_logits(self._tensor(batch.ids), self._tensor(batch.bounds)).cpu()
        return best_spans(logits.numpy(), batch, cap)

    def begin(self, batch: Batch) -> _Generation:
        with self._computing():
            bounds = self._tensor(batch.bounds)
            return _Generation(bounds, self._module.encode(self._tensor(batch.ids), bounds))

    def step(self, state: _Generation, tokens: np.ndarray) -> Tokens:
        live = tokens != FINISHED
        with self._computing():
            fed = self._tensor(np.where(live, tokens, 0)[:, None])
            logits, state.cache = self._module.decode(fed, state.memory, state.bounds, state.cache)
            top = logits[:, 0].log_softmax(-1).topk(2)
            (best, second), chosen = top.values.cpu().numpy()[live].T, top.indices.cpu().numpy()[live, 0]
        return Tokens(chosen.astype(np.int32), np.minimum(best - second, MAX_MARGIN), best)


def _geometry(module: ReaderModule) -> MemoryProfile:
    """Upper estimates of working memory, in fp32."""
    hidden = module.model.config.hidden_size
    cached = 4 * sum(
        layer.out_features
        for name, layer in module.named_modules()
        if module.card.generative and "decoder" in name and name.endswith((".k", ".k_proj"))
    )
    return MemoryProfile(0, 0, 0, CACHE_LENGTH * cached + (1 << 20), 80 * hidden + cached, 16 * module.heads)
