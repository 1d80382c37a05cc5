"""Which slots of the KV cache hold which tokens. A slot holds one token's keys and values, in every layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

BLOCK_TOKENS = 256
NO_SLOTS = np.empty(0, np.int32)


@dataclass(eq=False)
class Block:
    """A run of a prompt's tokens. All prompts that are equal up to its end share it."""

    ids: np.ndarray
    parent: "Block | None"
    users: int = 0  # prompts that still need it
    slots: np.ndarray = field(default_factory=lambda: NO_SLOTS)
    computed: bool = False


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self._free = np.ones(capacity, bool)
        self._blocks: dict[tuple[Block | None, bytes], Block] = {}
        self.used = 0

    def take(self, count: int) -> np.ndarray:
        """The lowest free slots, so that memory which is never needed is never touched."""
        slots = np.flatnonzero(self._free[: self.used + count])[:count].astype(np.int32)
        assert len(slots) == count
        self._free[slots] = False
        self.used += count
        return slots

    def give_back(self, slots: np.ndarray) -> None:
        self._free[slots] = True
        self.used -= len(slots)

    def blocks_of(self, ids: np.ndarray, shared_ends: Sequence[int]) -> list[Block]:
        """All of a prompt but its last tokens, which are its own. The caller holds them until it releases them.

        Where they are cut follows from this prompt alone, so its neighbours cannot change how a sum is rounded.
        """
        ends = pairwise([0, *(min(end, len(ids) - 1) for end in shared_ends), len(ids)])
        cuts = [cut for start, end in ends for cut in range(start, end, BLOCK_TOKENS)]
        blocks, parent = [], None
        for start, end in pairwise(cuts):
            key = parent, ids[start:end].tobytes()
            if key not in self._blocks:
                self._blocks[key] = Block(ids[start:end].copy(), parent)
            parent = self._blocks[key]
            blocks.append(parent)
        self.hold(blocks)
        return blocks

    def hold(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            block.users += 1

    def release(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            block.users -= 1
            if not block.users:
                self.give_back(block.slots)
                del self._blocks[block.parent, block.ids.tobytes()]
