"""Any decoder-only model in transformers' own layers and cache, one prompt at a time."""

import copy
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from ...types import CONTEXT_END, Batch
from ..causal.scheduler import UNPADDED
from ..protocol import Ends, Forced, Step
from ..search import best_tokens
from .device import memory_errors
from .modules import CausalModule
from .weights import saved_config


class TransformersCausalBackend:
    """Only qaeval's own families share a context: other models' caches may take just one token at a time.

    Forced steps share nothing, since they are the reference that sharing is checked against.
    """

    def __init__(self, module: CausalModule) -> None:
        self._module, family, config = module.eval(), module.family, saved_config(module)
        shares = not family.graph_problem(module.card.kind, config)
        self._longest_sharer = (family.short_length(config) or module.card.max_length) if shares else 0
        self._context: tuple[list[int], Any] = [], None  # the last one's tokens, and its cache
        self.threads: futures.Executor = ThreadPoolExecutor(1)
        self.limits = UNPADDED

    @torch.inference_mode()
    def complete(self, batch: Batch, caps: Sequence[int], ends: Ends, forced: Forced = None) -> list[list[Step]]:
        rows, results = batch.split(), list[list[Step]]([] for _ in caps)
        for number in sorted(range(batch.rows), key=lambda number: rows[number].ids.tobytes()):
            ids, steps = rows[number].ids.tolist(), results[number]
            shares = len(ids) <= self._longest_sharer and forced is None
            cached = min(rows[number].bounds[0, CONTEXT_END], len(ids) - 1) * shares
            cache = self._cache_of(ids[:cached]) if cached else None
            while not steps or (len(steps) < caps[number] and not ends([token for token, *_ in steps])):
                if steps:
                    ids.append(forced[number][len(steps) - 1] if forced and forced[number] else steps[-1][0])
                logits, cache = self._feed(ids[cached:], cache)
                cached = 0 if cache is None else len(ids)
                token, margin, log_probability = best_tokens(logits[0].cpu().numpy())
                steps.append((token.item(), margin.item(), log_probability.item()))
        return results

    def _cache_of(self, context: list[int]) -> Any:
        if self._context[0] != context:
            self._context = context, self._feed(context, None)[1]
        return copy.deepcopy(self._context[1])

    def _feed(self, ids: list[int], cache: Any) -> tuple[torch.Tensor, Any]:
        device = self._module.model.device
        with memory_errors():
            fed, last = torch.tensor([ids], device=device), torch.tensor([len(ids) - 1], device=device)
            return self._module.logits_at(fed, last, cache, use_cache=True)
