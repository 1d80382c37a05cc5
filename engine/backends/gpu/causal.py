"""A decoder-only model's steps on a device. Chunks of similar size are padded into rows, and the cache stays there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...artifacts.folder import MemoryProfile
from ...types import Tokens
from ...utils.errors import RunError, flag
from ..causal.cache import BLOCK_TOKENS, NO_SLOTS
from ..causal.scheduler import Chunk, StepLimits
from ..protocol import round_up
from . import shapes
from .buffers import Buffer, RowBuffers
from .device import Device, Program
from .shapes import ALIGNMENT

_WIDTHS = (1, 64, BLOCK_TOKENS)  # a step of decoding, a question, and a block of a context
_PASTS = (1024, 4096, 16384, 65536)
_MAX_ROWS, _MAX_SLOTS, _LEAST_SLOTS = 128, 1 << 18, 512


class StepShape(NamedTuple):
    """The most rows of one call, the most tokens in each, and the most cached tokens that each attends to."""

    rows: int
    width: int
    past: int


@dataclass(frozen=True)
class CausalBudget:
    """Half of the memory is the KV cache's. All sizes are powers of two, so that the same plans serve again."""

    shapes: tuple[StepShape, ...]
    capacity: int  # slots

    @classmethod
    def fit(cls, profile: MemoryProfile, item: int, max_length: int, memory: int, halvings: int = 0) -> "CausalBudget":
        """`item` is the bytes of one value."""
        half, key_bytes = memory >> halvings + 1, 2 * profile.heads * profile.head_size * item
        capacity = _power_of_two(min(half // (profile.layers * key_bytes), _MAX_SLOTS))
        found = []
        for past in [*(past for past in _PASTS if past < min(max_length, capacity)), min(max_length, capacity)]:
            rows = []
            for width in _WIDTHS:
                by_key = 4 * key_bytes + width * profile.bytes_per_square  # keys are gathered, joined and transposed
                cost = profile.bytes_per_row + width * profile.bytes_per_token + (past + width) * by_key
                rows.append(
                    _power_of_two(min(half // cost, _MAX_ROWS, max(1, (shapes.MAX_TOKENS >> halvings) // width)))
                )
            found += [StepShape(count, width, past) for count, width in zip(rows, _WIDTHS, strict=True)] * all(rows)
        if not found or capacity < _LEAST_SLOTS:
            raise RunError(
                f"The GPU has too little free memory for this reader. Free some, or give {flag('device', 'cpu')}."
            )
        return cls(tuple(found), capacity)

    @property
    def buckets(self) -> list[int]:
        return list(range(len(self.shapes)))

    @property
    def longest(self) -> int:
        return self.shapes[-1].past

    @property
    def tokens(self) -> int:
        return max(shape.rows * shape.width for shape in self.shapes)

    def bucket(self, chunk: Chunk) -> int:
        for number, shape in enumerate(self.shapes):
            if len(chunk.ids) <= shape.width and len(chunk.past) <= shape.past:
                return number
        raise RunError(
            f"A prompt of over {self.longest:,} tokens does not fit the GPU's free memory. Lower {flag('length')}, or "
            f"give {flag('device', 'cpu')}."
        )


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() >> 1


def pool_names(layer: int) -> tuple[str, str]:
    """Of one layer's cache, and of a call's new keys and values."""
    return f"cache_{layer}", f"written_{layer}"


class GpuModelRunner:
    """A call writes its keys and values behind the cache's last slot, and copies then move them into their own."""

    def __init__(
        self, device: Device, program: Program, profile: MemoryProfile, dtype: np.dtype, budget: CausalBudget
    ) -> None:
        self._device, self._program, self._budget = device, program, budget
        self._slot = (2 * profile.heads * profile.head_size,)
        self._written = dict(map(pool_names, range(profile.layers)))
        self._pool = RowBuffers(device, dtype, list(self._written), (budget.capacity + budget.tokens) * self._slot[0])
        rows, slots = max(s.rows for s in budget.shapes), max(s.rows * s.past for s in budget.shapes)
        sizes = {"ids": budget.tokens, "slots": slots, "cached": rows, "last": rows}
        self._inputs = {name: Buffer(device, np.int32, size) for name, size in sizes.items()}
        self._indices, self._values = Buffer(device, np.int32, rows), Buffer(device, np.float32, 2 * rows)
        self.limits = StepLimits(budget.capacity, budget.capacity, 2 * rows, budget.tokens)

    def warm_up(self, length: int) -> None:
        """Runs the largest call of each shape that inputs of `length` can reach."""
        self._device.activate()
        reached = min((s.past for s in self._budget.shapes if s.past >= length), default=self._budget.longest)
        for number, (rows, width, past) in enumerate(self._budget.shapes):
            if past <= reached:
                self._call([Chunk(np.zeros(width, np.int32), np.zeros(past, np.int32), NO_SLOTS, 1)] * rows, number)

    def step(self, chunks: Sequence[Chunk]) -> Tokens:
        self._device.activate()
        by_bucket, chosen = defaultdict(list), np.empty((len(chunks), 3))
        for number, chunk in enumerate(chunks):
            assert chunk.choices <= 1  # drafts come only from a re-check, which a GPU never makes
            by_bucket[self._budget.bucket(chunk)].append(number)
        for bucket, numbers in by_bucket.items():
            numbers.sort(key=lambda number: len(chunks[number].past))
            for at in range(0, len(numbers), rows := self._budget.shapes[bucket].rows):
                part = numbers[at : at + rows]
                chosen[part] = self._call([chunks[number] for number in part], bucket)
        token, margin, log_probability = chosen[[bool(chunk.choices) for chunk in chunks]].T
        return Tokens(token.astype(np.int32), margin, log_probability)

    def _call(self, chunks: Sequence[Chunk], bucket: int) -> np.ndarray:
        """Each row's token, margin and log probability."""
        rows, most, capacity = len(chunks), self._budget.shapes[bucket], self._budget.capacity
        lengths, cached = (np.array([len(part) for part in parts]) for parts in list(zip(*chunks, strict=True))[:2])
        width = min(most.width, round_up(int(lengths.max()), ALIGNMENT))
        past = min(most.past, round_up(max(int(cached.max()), 1), ALIGNMENT))
        ids, slots = np.zeros((rows, width), np.int32), np.zeros((rows, past), np.int32)
        for row, chunk in enumerate(chunks):
            ids[row, : len(chunk.ids)], slots[row, : len(chunk.past)] = chunk.ids, chunk.past
        given = {"ids": ids, "slots": slots, "cached": cached, "last": np.arange(rows) * width + lengths - 1}
        inputs = {name: self._inputs[name].put(values) for name, values in given.items()}
        outputs = {"indices": self._indices.tensor(rows, 1), "values": self._values.tensor(rows, 2)}
        for name, tensor in self._pool.tensors(rows * width, self._slot, first=capacity).items():
            outputs[self._written[name]] = tensor._replace(shape=(rows, width, *self._slot))
        self._program.bind(inputs | self._pool.tensors(capacity, self._slot), outputs, bucket)()
        for row, chunk in enumerate(chunks):
            starts = np.flatnonzero(np.diff(chunk.slots, prepend=-2) != 1).tolist()  # of its runs of adjacent slots
            for start, end in pairwise([*starts, len(chunk.slots)]):
                self._pool.move(self._slot, capacity + row * width + start, int(chunk.slots[start]), end - start)
        chosen = self._indices.request(rows, 1), self._values.request(rows, 2)
        self._device.record()()
        return np.hstack(chosen)
