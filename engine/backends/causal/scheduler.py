"""Continuous batching. Each step decodes the rows that are under way, and fills its room with new prompts' tokens."""

import sys
from collections import deque
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ...types import CONTEXT_END, CONTEXT_START, Batch, Tokens
from ...utils.errors import RunError, flag
from ..protocol import Ends, Forced, Limits, Step, require_finite
from .cache import BLOCK_TOKENS, NO_SLOTS, Block, PrefixCache

UNPADDED = Limits(1, lambda length: length, lambda width: sys.maxsize, None, widths=sys.maxsize, shares_prefixes=True)


class Chunk(NamedTuple):
    """Tokens that attend to the cache's slots `past`, and then causally to themselves."""

    ids: np.ndarray
    past: np.ndarray
    slots: np.ndarray  # where their own keys and values go
    choices: int  # how many of its last tokens choose a next one


class StepLimits(NamedTuple):
    capacity: int  # slots
    working_slots: int  # more are used only by one prompt that needs them
    rows: int  # prompts under way
    tokens: int  # in one step


class ModelRunner(Protocol):
    limits: StepLimits

    def step(self, chunks: Sequence[Chunk]) -> Tokens:
        """The choices of all chunks, in their order."""


@dataclass(eq=False)
class _Row:
    blocks: list[Block]
    waiting: list[int]  # tokens to feed next: the prompt's last, or the answer's latest
    draft: Sequence[int]
    cap: int
    forced: Sequence[int]
    steps: list[Step] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)  # those of `steps`
    slots: np.ndarray = field(default_factory=lambda: NO_SLOTS)  # of the prompt and the answer
    position: int = 0

    @property
    def shared(self) -> int:
        return sum(len(block.ids) for block in self.blocks)

    @property
    def own(self) -> int:
        """The slots that it needs beside its blocks'. An answer's last token is never fed."""
        return len(self.waiting) + self.cap - 1

    def chunk(self) -> Chunk:
        ids, at = np.array([*self.waiting, *self.draft], np.int32), self.position
        return Chunk(ids, self.slots[:at], self.slots[at : at + len(ids)], 1 + len(self.draft))

    def advance(self, steps: Sequence[Step], ends: Ends) -> bool:
        """Takes the steps as far as they follow the draft. Gives whether the answer is finished."""
        self.position += len(self.waiting)
        for step, drafted in zip(steps, [*self.draft, None], strict=True):
            self.steps.append(step)
            self.tokens.append(step[0])
            if len(self.steps) == self.cap or ends(self.tokens):
                return True
            if step[0] != drafted:
                break
            self.position += 1
        self.waiting, self.draft = [self.forced[len(self.steps) - 1] if self.forced else self.steps[-1][0]], ()
        return False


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
            self._run(deque(self._by_prefix(rows)), ends)
        except BaseException:
            self._clear()
            raise
        return [row.steps for row in rows]

    def _rows(self, batch: Batch, caps: Sequence[int], forced: Forced) -> list[_Row]:
        rows, capacity = [], self.model.limits.capacity
        for number, (prompt, cap) in enumerate(zip(batch.split(), caps, strict=True)):
            if len(prompt.ids) + cap > capacity:
                raise RunError(
                    f"A prompt of {len(prompt.ids):,} tokens and its answer do not fit the KV cache that the free "
                    f"memory allows. Give {flag('length', capacity - cap)} or less."
                )
            blocks = self._cache.blocks_of(prompt.ids, prompt.bounds[0, [CONTEXT_START, CONTEXT_END]].tolist())
            own = prompt.ids[sum(len(block.ids) for block in blocks) :].tolist()
            most = min(cap - 1, BLOCK_TOKENS)  # each drafted token needs a whole row of logits
            draft = batch.drafts[number][:most] if batch.drafts else ()
            rows.append(_Row(blocks, own, draft, cap, forced[number] if forced else ()))
        return rows

    def _by_prefix(self, rows: list[_Row]) -> list[_Row]:
        """The users of each block stand together, so no block waits in the cache while other prompts are read."""
        ranks = {block: rank for rank, block in enumerate(self._kept)}
        keys = {row: [*(ranks.setdefault(block, len(ranks)) for block in row.blocks), sys.maxsize] for row in rows}
        ordered = sorted(rows, key=keys.__getitem__)
        self._cache.release(self._kept)
        self._kept = ordered[-1].blocks
        self._cache.hold(self._kept)
        return ordered

    def _run(self, queue: deque[_Row], ends: Ends) -> None:
        live: list[_Row] = []
        while queue or live:
            while queue and self._admit(queue[0], len(live)):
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

    def _admit(self, row: _Row, live: int) -> bool:
        """A row gets all its slots at once, so none under way ever waits for memory."""
        limits, new = self.model.limits, [block for block in row.blocks if not len(block.slots)]
        needed = row.own + sum(len(block.ids) for block in new)
        room = min(limits.capacity, max(limits.working_slots, row.shared + limits.working_slots // 2))
        if live and (live == limits.rows or self._cache.used + needed > room):
            return False
        for block in new:
            block.slots = self._cache.take(len(block.ids))
        row.slots = np.concatenate([*(block.slots for block in row.blocks), self._cache.take(row.own)])
        row.position = row.shared
        return True

    def _plan(self, live: list[_Row]) -> dict[Block | _Row, Chunk]:
        """Blocks come before rows, since each holds several rows up."""
        planned: dict[Block | _Row, Chunk] = {row: row.chunk() for row in live if row.steps}
        blocks: dict[Block | _Row, Chunk] = {}
        starting: dict[Block | _Row, Chunk] = {}
        for row in (row for row in live if not row.steps):
            computed = sum(len(block.ids) for block in row.blocks if block.computed)
            if block := next((block for block in row.blocks if not block.computed), None):
                blocks[block] = Chunk(block.ids, row.slots[:computed], block.slots, 0)
            else:
                starting[row] = row.chunk()
        room = self.model.limits.tokens - len(planned)
        for owner, chunk in (blocks | starting).items():
            if len(chunk.ids) <= room or not planned:
                planned[owner] = chunk
                room -= len(chunk.ids)
        return planned
