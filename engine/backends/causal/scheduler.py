"""Continuous batching. Each step decodes the rows that are under way, and fills its room with prompts or drafts."""

import sys
from collections import deque
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from ...types import CONTEXT_END, CONTEXT_START, Batch, Tokens
from ...utils.errors import RunError, flag
from ..protocol import Ends, Forced, Limits, Step, require_finite
from .cache import NO_SLOTS, Block, PrefixCache
from .row import Chunk, Row

UNPADDED = Limits(1, lambda length: length, lambda width: sys.maxsize, None, widths=sys.maxsize, shares_prefixes=True)


class StepLimits(NamedTuple):
    capacity: int  # slots
    working_slots: int  # more are used only by one prompt that needs them
    rows: int  # prompts under way
    tokens: int  # in one step
    free_tokens: int = 0  # a step with fewer is filled up with drafts


class ModelRunner(Protocol):
    limits: StepLimits

    def step(self, chunks: Sequence[Chunk]) -> Tokens:
        """The choices of all chunks, in their order."""


class Scheduler:
    """The last prompt's blocks outlast a call, so a context that spans two calls is computed once too."""

    def __init__(self, model: ModelRunner, threads: futures.Executor | None = None) -> None:
        self.model, self.limits = model, UNPADDED
        self.threads: futures.Executor = threads or ThreadPoolExecutor(1)
        self._clear()

    def _clear(self) -> None:
        self._cache, self._kept = PrefixCache(self.model.limits.capacity), list[Block]()

    def complete(self, batch: Batch, caps: Sequence[int], ends: Ends, forced: Forced = None) -> list[list[Step]]:
        try:
            rows = self._rows(batch, caps, forced)
            self.run(self._by_prefix(rows), ends)
        except BaseException:
            self._clear()
            raise
        return [row.steps for row in rows]

    def _rows(self, batch: Batch, caps: Sequence[int], forced: Forced) -> list[Row]:
        rows, capacity = [], self.model.limits.capacity
        for number, (prompt, cap) in enumerate(zip(batch.split(), caps, strict=True)):
            if len(prompt.ids) + cap > capacity:
                raise RunError(
                    f"A prompt of {len(prompt.ids):,} tokens and its answer do not fit the KV cache that the free "
                    f"memory allows. Give {flag('length', capacity - cap)} or less."
                )
            blocks = self._cache.blocks_of(prompt.ids, prompt.bounds[0, [CONTEXT_START, CONTEXT_END]].tolist())
            own = prompt.ids[sum(len(block.ids) for block in blocks) :].tolist()
            rows.append(Row.of(batch, number, blocks, own, cap, forced))
        return rows

    def _by_prefix(self, rows: list[Row]) -> list[Row]:
        """The users of each block stand together, so no block waits in the cache while other prompts are read."""
        ranks = {block: rank for rank, block in enumerate(self._kept)}
        keys = {row: [*(ranks.setdefault(block, len(ranks)) for block in row.blocks), sys.maxsize] for row in rows}
        ordered = sorted(rows, key=keys.__getitem__)
        self._cache.release(self._kept)
        self._kept = ordered[-1].blocks
        self._cache.hold(self._kept)
        return ordered

    def run(self, rows: Sequence[Row], ends: Ends) -> None:
        queue, live = deque(rows), list[Row]()
        while queue or live:
            while queue and len(live) < self.model.limits.rows and self._admit(queue[0], live):
                live.append(queue.popleft())
            planned = self._plan(live)
            chosen = self.model.step(list(planned.values()))
            require_finite(chosen.margin, chosen.log_probability)
            steps = zip(*(column.tolist() for column in chosen), strict=True)
            for owner, chunk in planned.items():
                if isinstance(owner, Block):
                    owner.computed = True
                elif owner.advance([next(steps) for _ in range(chunk.choices)], ends):
                    live.remove(owner)
                    self._cache.give_back(owner.slots[owner.shared :])
                    self._cache.release(owner.blocks)

    def _admit(self, row: Row, live: list[Row]) -> bool:
        """Room is kept for all slots that the rows under way may still take, so none of them ever waits for memory."""
        limits, new = self.model.limits, [block for block in row.blocks if not len(block.slots)]
        needed = row.own + sum(len(block.ids) for block in new) + sum(r.shared + r.own - len(r.slots) for r in live)
        room = min(limits.capacity, max(limits.working_slots, row.shared + limits.working_slots // 2))
        if live and self._cache.used + needed > room:
            return False
        for block in new:
            block.slots = self._cache.take(len(block.ids))
        row.slots = np.concatenate([NO_SLOTS, *(block.slots for block in row.blocks)])
        row.position = row.shared
        return True

    def _draft(self, live: list[Row]) -> None:
        """Answers are mostly copied, so what followed their last tokens in the input is likely to follow again."""
        if (spare := self.model.limits.free_tokens - len(live)) > 0:
            found = {row: row.look_up(spare) for row in live}
            likely = sorted((row for row in live if found[row][1]), key=lambda row: -found[row][0])
            for rank, row in enumerate(likely):
                row.draft = found[row][1][: (spare + len(likely) - 1 - rank) // len(likely)]

    def _plan(self, live: list[Row]) -> dict[Block | Row, Chunk]:
        """Blocks come before rows, since each holds several rows up."""
        if all(row.steps for row in live):
            self._draft(live)
        planned: dict[Block | Row, Chunk] = {row: row.chunk(self._cache) for row in live if row.steps}
        blocks: dict[Block | Row, Chunk] = {}
        starting: dict[Block | Row, Chunk] = {}
        for row in (row for row in live if not row.steps):
            computed = sum(len(block.ids) for block in row.blocks if block.computed)
            if block := next((block for block in row.blocks if not block.computed), None):
                blocks[block] = Chunk(block.ids, row.slots[:computed], block.slots, 0)
            else:
                starting[row] = row.chunk(self._cache)
        room = self.model.limits.tokens - len(planned)
        for owner, chunk in (blocks | starting).items():
            if len(chunk.ids) <= room or not planned:
                planned[owner] = chunk
                room -= len(chunk.ids)
        return planned
