"""The decoder's rows on the device: each one's encoder states and KV cache, and the steps that run on them."""

from collections.abc import Sequence

import numpy as np

from ...artifacts.card import Card
from ...artifacts.folder import MemoryProfile
from ...types import Batch, Tokens
from .buffers import Buffer, EncoderInputs, RowBuffers
from .device import Device, Launch, Program
from .shapes import CACHE_LENGTH, Budget, cache_names, memory_names, memory_slots

STEPS_AT_ONCE = 4  # between two looks of the host. More would waste steps on answers that have ended.


class Decoder:
    """The rows in use are the first ones. A step's addresses never change, so it can replay as a CUDA graph."""

    def __init__(
        self,
        device: Device,
        programs: Sequence[Program],
        card: Card,
        profile: MemoryProfile,
        dtype: np.dtype,
        budget: Budget,
    ) -> None:
        self._device, self._profile, self.budget = device, profile, budget
        self._encoder, self._step = programs
        self._last_position = min(CACHE_LENGTH, card.max_length) - 1
        self._inputs = EncoderInputs(device, budget, card.pad_token)
        rows, inner, layers = max(budget.rows.values()), profile.heads * profile.head_size, range(profile.layers)
        slots = max(memory_slots(bucket) * count for bucket, count in budget.rows.items())
        self._memory = RowBuffers(device, dtype, [n for i in layers for n in memory_names(i)], slots * inner)
        self._caches = RowBuffers(
            device, dtype, [n for i in layers for n in cache_names(i)], rows * CACHE_LENGTH * inner
        )
        self._bounds = Buffer(device, np.int32, 4 * rows)
        sizes = {
            "tokens": (np.int32, 1),
            "position": (np.int64, 1),
            "indices": (np.int32, 1),
            "values": (np.float32, 2),
        }
        self._now = {name: Buffer(device, kind, n * rows, staged=False) for name, (kind, n) in sizes.items()}
        self._by_step = {name: Buffer(device, kind, STEPS_AT_ONCE * n * rows) for name, (kind, n) in sizes.items()}
        self._launches: dict[tuple[int, int], Launch] = {}

    def _row_shape(self, length: int) -> tuple[int, ...]:
        heads, size = self._profile.heads, self._profile.head_size
        return (length, heads * size) if self._profile.joined_heads else (heads, length, size)

    def warm_up(self, batch: Batch, bucket: int) -> None:
        self.encode(batch, bucket)
        for rows in self.budget.decoder_rows(bucket):
            zeros = np.zeros(rows, np.int32)
            self.run(bucket, zeros + 1, zeros, zeros[None], 0, steps=2)

    def encode(self, batch: Batch, bucket: int, first: int = 0) -> None:
        """Queue the encoder, which writes the rows from `first` on. `run` must come before the next call."""
        slots = memory_slots(bucket)
        inputs = self._inputs.put(batch, slots=np.minimum(np.arange(slots), self.budget.width(batch.width) - 1))
        self._encoder.bind(inputs, self._memory.tensors(batch.rows, self._row_shape(slots), first), bucket)()

    def move(self, bucket: int, source: int, target: int) -> None:
        self._memory.move(self._row_shape(memory_slots(bucket)), source, target)
        self._caches.move(self._row_shape(CACHE_LENGTH), source, target)

    def run(
        self, bucket: int, lengths: np.ndarray, positions: np.ndarray, fed: np.ndarray, running: int, steps: int
    ) -> Tokens:
        """`steps` steps with one wait, at their end. The result's arrays are [steps, rows].

        Step `n` reads the tokens `fed[n]` while there are any, and later its own last choices. The first `running`
        rows read their own choices from the second step on.
        """
        used, now, by_step = len(lengths), self._now, self._by_step
        rows = next(count for count in self.budget.decoder_rows(bucket) if count >= used)
        # An idle row attends to one position of whatever its buffer holds: zeros, or an earlier input's numbers.
        self._bounds.put(_widened(lengths, rows, 1).repeat(4))
        by_step["tokens"].put(_widened(fed, rows, 0))
        # Only a row whose answer has ended can run past the last position.
        at = np.minimum(positions + np.arange(steps)[:, None], self._last_position)
        by_step["position"].put(_widened(at, rows, 0))
        launch = self._launch(rows, bucket)
        for step in range(steps):
            now["position"].copy_from(by_step["position"], rows, start=step * rows)
            if step < len(fed):
                now["tokens"].copy_from(by_step["tokens"], rows, start=step * rows)
            if step and (own := running if step < len(fed) else rows):
                now["tokens"].copy_from(now["indices"], own)
            launch()
            by_step["indices"].copy_from(now["indices"], rows, to=step * rows)
            by_step["values"].copy_from(now["values"], 2 * rows, to=2 * step * rows)
        indices, values = by_step["indices"].request(steps, rows), by_step["values"].request(steps, rows, 2)
        self._device.record()()
        return Tokens(indices[:, :used].copy(), values[:, :used, 0].copy(), values[:, :used, 1].copy())

    def _launch(self, rows: int, bucket: int) -> Launch:
        if (rows, bucket) not in self._launches:
            now, caches = self._now, self._caches.tensors(rows, self._row_shape(CACHE_LENGTH))
            inputs = {"tokens": now["tokens"].tensor(rows, 1), "position": now["position"].tensor(rows)}
            inputs |= {"bounds": self._bounds.tensor(rows, 4)} | caches
            inputs |= self._memory.tensors(rows, self._row_shape(memory_slots(bucket)))
            outputs = {"indices": now["indices"].tensor(rows, 1), "values": now["values"].tensor(rows, 2)}
            outputs |= {f"new_{name}": tensor for name, tensor in caches.items()}
            self._launches[rows, bucket] = self._step.bind(inputs, outputs, bucket)
        return self._launches[rows, bucket]


def _widened(values: np.ndarray, rows: int, idle: int) -> np.ndarray:
    """With the idle rows' value added along the last axis."""
    wide = np.full((*values.shape[:-1], rows), idle, values.dtype)
    wide[..., : values.shape[-1]] = values
    return wide
