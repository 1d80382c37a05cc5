"""The PyTorch backend: transformers' own layers, and the reference that exports are checked against."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..memory import AttentionBudget
from ..protocol import FINISHED, Batch, Limits, Spans, Tokens
from ..search import best_spans, best_tokens
from .modules import ReaderModule


@dataclass
class _Generation:
    bounds: torch.Tensor
    memory: torch.Tensor
    cache: Any = None


class TorchCpuBackend:
    """Each row runs alone and unpadded, so that no answer depends on its neighbours."""

    def __init__(self, module: ReaderModule) -> None:
        self._module = module.eval()
        self._budget = AttentionBudget(16 * module.heads)  # bias, scores and probabilities, and one temporary
        self.threads: Executor = ThreadPoolExecutor(1)
        self.limits = Limits(1, lambda length: length, lambda width: 1, None)

    @torch.inference_mode()
    def forward(self, row: Batch) -> torch.Tensor:
        """The logits [1, length, 2], or a generative reader's encoder states, of one unpadded row."""
        run = self._module.encode if self._module.card.generative else self._module.span_logits
        with self._budget.room_for(row.width):
            return run(torch.tensor(row.ids, dtype=torch.long), torch.tensor(row.bounds))

    def spans(self, batch: Batch, cap: int) -> Spans:
        return best_spans((self.forward(row)[0].numpy() for row in batch.unpadded()), batch, cap)

    def begin(self, batch: Batch) -> list[_Generation]:
        return [_Generation(torch.tensor(row.bounds), self.forward(row)) for row in batch.unpadded()]

    @torch.inference_mode()
    def step(self, state: list[_Generation], tokens: np.ndarray) -> Tokens:
        logits = []
        for row, token in zip(state, tokens.tolist(), strict=True):
            if token != FINISHED:
                scores, row.cache = self._module.decode(torch.tensor([[token]]), row.memory, row.bounds, row.cache)
                logits.append(scores[0, 0].numpy())
        return best_tokens(np.stack(logits))
