"""The PyTorch backend: transformers' own layers, and the reference that exports are checked against.

A GPU runs it too, for a generative model that qaeval has no layers of its own for.
"""

from concurrent import futures
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ...types import FINISHED, Batch, Spans, Tokens
from ..causal.long_rope import with_long_rope
from ..memory import AttentionBudget
from ..protocol import Backend, Limits, Prefill, feed_prefix
from ..search import best_spans, best_tokens
from .causal import TransformersCausalBackend
from .modules import CausalModule, Generation, ReaderModule
from .weights import saved_config


class TorchCpuBackend:
    """Each row runs alone and unpadded, so that no answer depends on its neighbours."""

    def __init__(self, module: ReaderModule) -> None:
        self._module, self._device = module.eval(), module.model.device
        self._budget = AttentionBudget()
        self._bytes_per_square = 16 * module.heads  # bias, scores and probabilities, and one temporary
        self.threads: futures.Executor = ThreadPoolExecutor(1)
        self.limits = Limits(1, lambda length: length, lambda width: 1, None)

    @torch.inference_mode()
    def forward(self, row: Batch) -> torch.Tensor:
        """The logits [1, length, 2], or a generative reader's encoder states, of one unpadded row."""
        with self._budget.room_for(row.width, self._bytes_per_square):
            return self._module.read(self._tensor(row.ids[None]), self._tensor(row.bounds))

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._device)

    def spans(self, batch: Batch, cap: int) -> Spans:
        return best_spans((self.forward(row)[0].numpy() for row in batch.split()), batch, cap)

    def prefill(self, batch: Batch) -> Prefill:
        state = [Generation(self._module, self.forward(row), self._tensor(row.bounds)) for row in batch.split()]
        return feed_prefix(self, state, batch.rows, self._module.card.decoder_prefix)

    @torch.inference_mode()
    def decode(self, state: list[Generation], tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        live = np.flatnonzero(tokens != FINISHED).tolist()
        logits = torch.cat([state[row].logits(tokens[[row]], positions[[row]]) for row in live])
        return best_tokens(logits.float().cpu().numpy())


def transformers_backend(module: ReaderModule) -> Backend:
    if not isinstance(module, CausalModule):
        return TorchCpuBackend(module)
    short = module.family.short_length(saved_config(module))
    return with_long_rope(TransformersCausalBackend(module), short, marks=False)
