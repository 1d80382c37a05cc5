"""A decoder-only model's steps on a device. All tokens of a call are one sequence, which attends to the whole cache.

A mask tells each token's own past from the other prompts', so the cache is read where it lies, and a context that
several prompts share is read once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...artifacts.folder import MemoryProfile
from ...types import Tokens
from ...utils.errors import RunError, flag
from ..causal.cache import BLOCK_TOKENS, NO_SLOTS
from ..causal.row import Chunk
from ..causal.scheduler import StepLimits
from ..protocol import round_up
from .buffers import Buffer, RowBuffers
from .device import Device, Program, Tensor
from .shapes import MAX_ELEMENTS, cache_names

STEP_ROWS = 128
STEP_ALIGNMENT = 16  # of a call's tokens and slots: the fused kernels want it, and TensorRT its addresses aligned
_TOKENS = (1024, 512, BLOCK_TOKENS)  # in one call. No chunk is longer than a block.
_WORKING_SLOTS = 8192  # each token's attention costs as many as are in use, so only a long prompt gets more
_PASTS = (_WORKING_SLOTS, 1 << 15, 1 << 17, 1 << 19)
_LEAST_SLOTS = 512
_SCORE_BYTES = 6  # the least that `bytes_per_square` counts for each head


class StepShape(NamedTuple):
    """The most tokens of one call, and the most slots that they attend to."""

    tokens: int
    past: int


@dataclass(frozen=True)
class CausalBudget:
    """Half of the memory is the KV cache's. The shapes are few and far apart, so that the same plans serve again."""

    tokens: int
    capacity: int  # slots

    @classmethod
    def fit(cls, profile: MemoryProfile, item: int, max_length: int, memory: int, halvings: int = 0) -> "CausalBudget":
        """`item` is the bytes of one value."""
        half, slot = memory >> halvings + 1, 2 * profile.heads * profile.head_size * item
        squares = min(half, _SCORE_BYTES * MAX_ELEMENTS) // profile.bytes_per_square
        per_token = _WORKING_SLOTS + profile.bytes_per_token // profile.bytes_per_square
        tokens = next((n for n in _TOKENS[halvings:] if n * (n + per_token) <= squares), BLOCK_TOKENS)
        fits = min(half // (profile.layers * slot), MAX_ELEMENTS // slot, squares // BLOCK_TOKENS) - tokens
        wanted = round_up(max(max_length, _WORKING_SLOTS), STEP_ALIGNMENT)
        capacity = min(fits - fits % STEP_ALIGNMENT, wanted, _PASTS[-1])
        if capacity < _LEAST_SLOTS:
            raise RunError(
                f"The GPU has too little free memory for this reader. Free some, or give {flag('device', 'cpu')}."
            )
        return cls(tokens, capacity)

    @property
    def shapes(self) -> list[StepShape]:
        longest = next(past for past in _PASTS if past >= self.capacity)
        return [StepShape(self.tokens, _WORKING_SLOTS), *[StepShape(BLOCK_TOKENS, longest)] * (longest > _PASTS[0])]

    @property
    def buckets(self) -> list[int]:
        return list(range(len(self.shapes)))

    @property
    def longest(self) -> int:
        return self.capacity

    @property
    def limits(self) -> StepLimits:
        return StepLimits(self.capacity, _WORKING_SLOTS, STEP_ROWS, self.tokens)

    def bucket(self, past: int) -> int:
        return int(past > _WORKING_SLOTS)


def slots_in_use(chunks: Sequence[Chunk]) -> int:
    return round_up(1 + max(int(chunk.past.max(initial=0)) for chunk in chunks), STEP_ALIGNMENT)


def adjacent_runs(slots: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and end of each run of slots that one copy can fill."""
    return pairwise([*np.flatnonzero(np.diff(slots, prepend=-2) != 1).tolist(), len(slots)])


class GpuModelRunner:
    """A call writes its keys and values just before the cache's first slot, and copies then move them into their own.

    Its graph takes `readers` [2, keys]: for each of those and of the slots, the first token that sees it, and the one
    after the last.
    """

    def __init__(
        self, device: Device, program: Program, profile: MemoryProfile, dtype: np.dtype, budget: CausalBudget
    ) -> None:
        self._device, self._program, self._budget, self.limits = device, program, budget, budget.limits
        self._slot, keys = (profile.heads * profile.head_size,), budget.tokens + budget.capacity
        names = [name for layer in range(profile.layers) for name in cache_names(layer)]
        self._cache = RowBuffers(device, dtype, names, keys * self._slot[0])
        sizes = {"ids": budget.tokens, "positions": budget.tokens, "last": STEP_ROWS}
        sizes |= {"readers": 2 * keys, "key_positions": keys}
        self._inputs = {name: Buffer(device, np.int32, size) for name, size in sizes.items()}
        self._indices, self._values = Buffer(device, np.int32, STEP_ROWS), Buffer(device, np.float32, 2 * STEP_ROWS)
        self._in_place = program.has_output(f"new_{names[0]}")

    def warm_up(self, length: int) -> None:
        """Runs the largest call of each shape that inputs of `length` can reach."""
        self._device.activate()
        for tokens, past in self._budget.shapes:
            past = min(past, self._budget.capacity, round_up(max(length, _WORKING_SLOTS), STEP_ALIGNMENT))
            chunk = Chunk(np.zeros(tokens // STEP_ROWS, np.int32), np.array([past - 1]), NO_SLOTS, 1)
            self._call([chunk] * STEP_ROWS, past)

    def step(self, chunks: Sequence[Chunk]) -> Tokens:
        self._device.activate()
        assert all(chunk.choices <= 1 for chunk in chunks)  # drafts come only from a re-check, which a GPU never makes
        past, chosen = slots_in_use(chunks), np.empty((len(chunks), 3))
        most, calls, tokens = self._budget.shapes[self._budget.bucket(past)].tokens, list[list[int]](), 0
        # Chunks that share a slot share all before it, so in this order the readers of each slot stand together.
        for number in sorted(range(len(chunks)), key=lambda number: chunks[number].past.tobytes()):
            if not calls or (tokens := tokens + len(chunks[number].ids)) > most:
                calls.append([])
                tokens = len(chunks[number].ids)
            calls[-1].append(number)
        for numbers in calls:
            choosing = [number for number in numbers if chunks[number].choices]
            chosen[choosing] = self._call([chunks[number] for number in numbers], past)[: len(choosing)]
        token, margin, log_probability = chosen[[bool(chunk.choices) for chunk in chunks]].T
        return Tokens(token.astype(np.int32), margin, log_probability)

    def _call(self, chunks: Sequence[Chunk], past: int) -> np.ndarray:
        """The token, margin and log probability of each chunk that chooses."""
        starts = np.cumsum([0, *(len(chunk.ids) for chunk in chunks)]).tolist()
        tokens, first_slot = round_up(starts[-1], STEP_ALIGNMENT), self._budget.tokens
        inputs = {name: self._inputs[name].put(values) for name, values in _feeds(chunks, starts, tokens, past).items()}
        (rows,), first = inputs["last"].shape, first_slot - tokens
        outputs = {"indices": self._indices.tensor(rows, 1), "values": self._values.tensor(rows, 2)}
        if self._in_place:
            inputs |= self._keys(first, tokens + past)
            outputs |= self._keys(first, tokens + past, "new_")
        else:
            inputs |= self._keys(first_slot, past)
            outputs |= self._keys(first, tokens, "written_")
        self._program.bind(inputs, outputs, self._budget.bucket(past))()
        for chunk, at in zip(chunks, starts, strict=False):
            for start, end in adjacent_runs(chunk.slots):
                self._cache.move(self._slot, first + at + start, first_slot + int(chunk.slots[start]), end - start)
        chosen = self._indices.request(rows, 1), self._values.request(rows, 2)
        self._device.record()()
        return np.hstack(chosen)

    def _keys(self, first: int, count: int, prefix: str = "") -> dict[str, Tensor]:
        """Each layer's keys and values, as [1, count, channels]."""
        tensors = self._cache.tensors(count, self._slot, first).items()
        return {prefix + name: tensor._replace(shape=(1, *tensor.shape)) for name, tensor in tensors}


def _feeds(chunks: Sequence[Chunk], starts: list[int], tokens: int, past: int) -> dict[str, np.ndarray]:
    """A token of padding sees only itself."""
    ids, positions = np.zeros((1, tokens), np.int32), np.zeros(tokens + past, np.int32)
    first, stop = readers = np.zeros((2, tokens + past), np.int32)
    first[:tokens], stop[:tokens] = np.arange(tokens), np.arange(tokens) + 1
    spans = list(zip(chunks, starts, starts[1:], strict=False))
    for chunk, start, end in reversed(spans):
        first[tokens:][chunk.past] = start
        ids[0, start:end], positions[start:end] = chunk.ids, len(chunk.past) + np.arange(end - start)
    for chunk, start, end in spans:
        stop[tokens:][chunk.past] = stop[start:end] = end
        positions[tokens:][chunk.past] = np.arange(len(chunk.past))
    last = np.array([end - 1 for chunk, _, end in spans if chunk.choices] or [0])  # the graph cannot choose none
    return {"ids": ids, "positions": positions[:tokens], "key_positions": positions, "readers": readers, "last": last}
