"""An encoder's decoder on qaeval's kernels. It runs in the scheduler's steps, and so can check drafts."""

from collections.abc import Sequence
from concurrent import futures
from typing import Any, Protocol

import numpy as np

from ...types import Batch, Tokens
from ..memory import AttentionBudget
from ..protocol import Ends, Forced, Limits, Step
from .onnx_cpu import CpuModelRunner, mapped_floats
from .row import Chunk, Row
from .scheduler import Scheduler


class Encoder(Protocol):
    threads: futures.Executor
    budget: AttentionBudget
    hidden: int

    def encode_rows(self, rows: list[Batch], places: list[np.ndarray]) -> None: ...


class _Decoder(CpuModelRunner):
    """Of one batch, whose states lie end to end."""

    def __init__(self, session: Any, slots: int, states: np.ndarray, batch: Batch) -> None:
        super().__init__(session, 0, slots)
        self._states, self._sources = states, np.stack([batch.offsets[:-1], batch.lengths], axis=1, dtype=np.int32)

    def step(self, chunks: Sequence[Chunk], **feeds: np.ndarray) -> Tokens:
        return super().step(chunks, states=self._states, sources=self._sources[[c.row for c in chunks]], **feeds)


class DecoderOnStates:
    """Refilling a batch as its rows finish would gain little, since drafts end its last rows in a few steps."""

    def __init__(self, encoder: Encoder, session: Any, prefix: Sequence[int], limits: Limits) -> None:
        self._encoder, self._session, self._prefix = encoder, session, prefix
        self.threads, self.budget, self.limits = encoder.threads, encoder.budget, limits

    def complete(self, batch: Batch, caps: Sequence[int], ends: Ends, forced: Forced = None) -> list[list[Step]]:
        inputs, states = batch.split(), mapped_floats(len(batch.ids), self._encoder.hidden)
        self._encoder.encode_rows(inputs, np.split(states, batch.offsets[1:-1]))
        rows = [Row.of(batch, number, [], self._prefix, cap, forced) for number, cap in enumerate(caps)]
        Scheduler(_Decoder(self._session, sum(row.own for row in rows), states, batch), self.threads).run(rows, ends)
        return [row.steps for row in rows]
