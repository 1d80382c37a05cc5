"""PyTorch on padded batches, under autocast: the backend of `--backend torch --device cuda`."""

from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ...artifacts.folder import MemoryProfile
from ...types import MAX_MARGIN, Batch, Precision, Spans, Tokens
from ...utils.errors import OutOfMemoryError
from ..gpu.shapes import CACHE_LENGTH, Budget
from ..protocol import Prefill, feed_prefix
from ..search import best_spans
from .modules import Generation, ReaderModule

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def free_gpu_memory(device: str) -> int:
    """With what PyTorch's allocator holds and does not use."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def avoid_attention_plans() -> None:
    """cuDNN's attention, the default on an H100, builds a plan for each new shape, and nearly every batch has one."""
    torch.backends.cuda.enable_cudnn_sdp(False)


class TorchGpuBackend:
    """Norms, the residual stream and the output layers stay in fp32, as in the exported graphs."""

    def __init__(self, module: ReaderModule, device: str, precision: Precision, free_memory: int) -> None:
        self._device, self._dtype = torch.device(device), _DTYPES[precision]
        avoid_attention_plans()
        weights = sum(4 * parameter.numel() for parameter in module.parameters())
        memory = int(0.7 * (free_memory - weights))
        self.threads: futures.Executor = ThreadPoolExecutor(1)
        self.limits = Budget.fit(_memory_profile(module), module.card.max_length, memory).limits
        head: Any = module.output_layer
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

    def _read(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        ids = batch.padded(self.limits.width(batch.width), self._module.card.pad_token)
        bounds = self._tensor(batch.bounds)
        return self._module.read(self._tensor(ids), bounds), bounds

    def spans(self, batch: Batch, cap: int) -> Spans:
        with self._computing():
            logits = self._read(batch)[0].cpu()
        return best_spans(logits.numpy(), batch, cap)

    def prefill(self, batch: Batch) -> Prefill:
        with self._computing():
            state = Generation(self._module, *self._read(batch))
        return feed_prefix(self, state, batch.rows, self._module.card.decoder_prefix)

    def decode(self, state: Generation, tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        with self._computing():
            top = state.logits(tokens, positions).log_softmax(-1).topk(2)
            (best, second), chosen = top.values.cpu().numpy().T, top.indices.cpu().numpy()[:, 0]
        return Tokens(chosen.astype(np.int32), np.minimum(best - second, MAX_MARGIN), best)


def _memory_profile(module: ReaderModule) -> MemoryProfile:
    """Upper estimates of working memory, in fp32."""
    hidden, cached = module.model.config.hidden_size, 4 * module.cached_per_token
    return MemoryProfile(0, 0, 0, CACHE_LENGTH * cached + (1 << 20), 80 * hidden + cached, 16 * module.heads)
