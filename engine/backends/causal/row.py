"""One answer under way: what it feeds next, and the draft that it checks in the same step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...types import Batch
from ..protocol import Ends, Forced, Step
from .cache import BLOCK_TOKENS, NO_SLOTS, Block, PrefixCache

_LONGEST_MATCH, _SHORT_DRAFT = 4, 5  # tokens. Only the longest match earns a longer draft.
_SLOTS_AT_ONCE = 8


class Chunk(NamedTuple):
    """Tokens that attend to the cache's slots `past`, and then causally to themselves."""

    ids: np.ndarray
    past: np.ndarray
    slots: np.ndarray  # where their own keys and values go
    choices: int  # how many of its last tokens choose a next one
    row: int = 0  # of the batch


def _spelled(tokens: Sequence[int]) -> str:
    """As one character each, so that `str` can search them. `LongRopeBackend` inverts some."""
    return "".join(chr(max(token, ~token)) for token in tokens)


@dataclass(eq=False)
class Row:
    number: int
    ids: np.ndarray  # of its input
    blocks: list[Block]
    waiting: list[int]  # tokens to feed next: the prompt's last, or the answer's latest
    draft: Sequence[int]  # likely tokens after those
    cap: int
    forced: Sequence[int]
    own: int  # the most slots that it can need beside its blocks'
    steps: list[Step] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)  # those of `steps`
    slots: np.ndarray = field(default_factory=lambda: NO_SLOTS)  # of the prompt and the answer
    position: int = 0
    _input: str = ""

    @classmethod
    def of(
        cls, batch: Batch, number: int, blocks: list[Block], waiting: Sequence[int], cap: int, forced: Forced
    ) -> "Row":
        """An answer's last token is never fed, and each drafted token needs a whole row of logits."""
        draft = batch.drafts[number][: min(cap - 1, BLOCK_TOKENS)] if batch.drafts else ()
        ids, given = batch.part(number, number + 1).ids, forced[number] if forced else ()
        return cls(number, ids, blocks, list(waiting), draft, cap, given, len(waiting) + cap - 1)

    @property
    def shared(self) -> int:
        return sum(len(block.ids) for block in self.blocks)

    def look_up(self, most: int) -> tuple[int, list[int]]:
        """How many of the answer's last tokens stand earlier in it or in the input, and what follows them there."""
        self._input = self._input or _spelled(self.ids.tolist())
        text, most = self._input + _spelled(self.tokens), min(most, self.cap - len(self.tokens) - 1)
        for count in range(min(len(self.tokens), _LONGEST_MATCH), 0, -1) if not self.forced else ():
            if (at := text.rfind(text[-count:], 0, -1)) >= 0:
                most = most if count == _LONGEST_MATCH else min(most, _SHORT_DRAFT)
                return count, list(map(ord, text[at + count : at + count + most]))
        return 0, []

    def chunk(self, cache: PrefixCache) -> Chunk:
        """Slots are taken as the answer grows, so that memory is touched only for tokens that are written."""
        ids, at = np.array([*self.waiting, *self.draft], np.int32), self.position
        if (lacking := at + len(ids) - len(self.slots)) > 0:
            count = min(max(lacking, _SLOTS_AT_ONCE), self.shared + self.own - len(self.slots))
            self.slots = np.concatenate([self.slots, cache.take(count)])
        return Chunk(ids, self.slots[:at], self.slots[at : at + len(ids)], 1 + len(self.draft), self.number)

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
