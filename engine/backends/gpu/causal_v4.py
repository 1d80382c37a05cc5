"""A decoder-only model's graph of version 4, which a slim folder cannot replace. It gathers its past from the cache."""

from collections.abc import Sequence

import numpy as np

from ...artifacts.folder import MemoryProfile
from ...types import Tokens
from ..causal.cache import BLOCK_TOKENS, NO_SLOTS
from ..causal.row import Chunk
from ..protocol import round_up
from .buffers import Buffer, RowBuffers
from .causal import STEP_ALIGNMENT, CausalBudget, adjacent_runs, slots_in_use
from .device import Device, Program


class GatheringRunner:
    """One chunk in each call, so that no gathered tensor outgrows the cache."""

    def __init__(
        self, device: Device, program: Program, profile: MemoryProfile, dtype: np.dtype, budget: CausalBudget
    ) -> None:
        self._device, self._program, self._budget, self.limits = device, program, budget, budget.limits
        self._slot = (2 * profile.heads * profile.head_size,)
        names = [f"cache_{layer}" for layer in range(profile.layers)]
        self._cache = RowBuffers(device, dtype, names, (budget.capacity + BLOCK_TOKENS) * self._slot[0])
        sizes = {"ids": BLOCK_TOKENS, "slots": budget.capacity, "cached": 1, "last": 1}
        self._inputs = {name: Buffer(device, np.int32, size) for name, size in sizes.items()}
        self._indices, self._values = Buffer(device, np.int32, 1), Buffer(device, np.float32, 2)

    def warm_up(self, length: int) -> None:
        past = np.arange(min(length, self._budget.capacity), dtype=np.int32)
        self.step([Chunk(np.zeros(BLOCK_TOKENS, np.int32), past, NO_SLOTS, 1)])

    def step(self, chunks: Sequence[Chunk]) -> Tokens:
        self._device.activate()
        token, margin, log_probability = np.vstack(list(map(self._call, chunks)))[[c.choices > 0 for c in chunks]].T
        return Tokens(token.astype(np.int32), margin, log_probability)

    def _call(self, chunk: Chunk) -> np.ndarray:
        used, written = slots_in_use([chunk]), self._budget.capacity
        ids, slots = (
            np.pad(values, (0, round_up(max(len(values), 1), STEP_ALIGNMENT) - len(values)))[None]
            for values in (chunk.ids, chunk.past)
        )
        given = {"ids": ids, "slots": slots, "cached": np.array([len(chunk.past)])}
        given["last"] = np.array([len(chunk.ids) - 1])
        inputs = {name: self._inputs[name].put(values) for name, values in given.items()}
        outputs = {"indices": self._indices.tensor(1, 1), "values": self._values.tensor(1, 2)}
        for layer, tensor in enumerate(self._cache.tensors(ids.size, self._slot, written).values()):
            outputs[f"written_{layer}"] = tensor._replace(shape=(1, *tensor.shape))
        self._program.bind(inputs | self._cache.tensors(used, self._slot), outputs, self._budget.bucket(used))()
        for start, end in adjacent_runs(chunk.slots):
            self._cache.move(self._slot, written + start, int(chunk.slots[start]), end - start)
        chosen = self._indices.request(1, 1), self._values.request(1, 2)
        self._device.record()()
        return np.hstack(chosen)
