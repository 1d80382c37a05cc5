"""A decoder's steps in ONNX Runtime on the CPU: all chunks end to end, with no padding."""

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...types import Tokens
from ...utils import hardware
from ..search import best_tokens
from .row import Chunk
from .scheduler import StepLimits

_WORKING_SLOTS, _ROWS, _TOKENS = 6144, 64, 640
_FREE_TOKENS = 12  # a step of this many takes hardly longer than reading the weights


def mapped_floats(rows: int, channels: int) -> np.ndarray:
    """Its memory goes back to the system when it is freed. malloc would keep each thread's largest blocks."""
    return np.ndarray((rows, channels), np.float32, mmap.mmap(-1, max(1, 4 * rows * channels), access=mmap.ACCESS_COPY))


class CpuModelRunner:
    def __init__(self, session: Any, length: int, slots: int | None = None) -> None:
        """The cache has room for prompts of `length` as far as the memory allows, or else exactly that many `slots`."""
        self._session = session
        caches = {value.name: value.shape[-1] for value in session.get_inputs() if value.name.startswith("cache_")}
        capacity = slots or min(hardware.free_memory() // 2 // (4 * sum(caches.values())), length + _WORKING_SLOTS)
        self._caches = {name: mapped_floats(capacity, channels) for name, channels in caches.items()}
        # In stock operators a draft would change how sums are rounded, so an answer would depend on its neighbours.
        drafts = "any_cuts" in session.get_modelmeta().custom_metadata_map
        self.limits = StepLimits(capacity, _WORKING_SLOTS, _ROWS, _TOKENS, _FREE_TOKENS * drafts)

    def step(self, chunks: Sequence[Chunk], **feeds: np.ndarray) -> Tokens:
        starts = np.cumsum([(0, 0), *((len(chunk.ids), len(chunk.past)) for chunk in chunks)], axis=0, dtype=np.int32)
        ends = zip(chunks, starts[1:, 0].tolist(), strict=True)
        chosen = [token for chunk, end in ends for token in range(end - chunk.choices, end)]
        feeds |= {
            "ids": np.concatenate([chunk.ids for chunk in chunks])[None],
            "positions": np.concatenate([len(c.past) + np.arange(len(c.ids), dtype=np.int32) for c in chunks]),
            "starts": starts,
            "slots": np.concatenate([chunk.past for chunk in chunks]),
            "chosen": np.array(chosen or [0], np.int32),  # the graph cannot choose none
        }
        logits, *written = self._session.run(None, feeds | self._caches)
        slots = np.concatenate([chunk.slots for chunk in chunks])
        for cache, new in zip(self._caches.values(), written, strict=True):
            cache[slots] = new[0]
        return best_tokens(logits[0, : len(chosen)])
