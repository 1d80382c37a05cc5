"""The backend contract on a device. CUDA, TensorRT and the emulation on a CPU share this batching and cache code."""

from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ...artifacts.card import Card
from ...artifacts.folder import MemoryProfile
from ...types import FINISHED, Batch, Precision, Spans, Tokens
from ..protocol import Prefill, feed_prefix
from .device import Buffer, Device, Launch, Program
from .shapes import CACHE_LENGTH, DTYPES, Budget, cache_names, memory_names


@dataclass
class _Generation:
    launch: Launch
    rows: int  # at which the decoder runs: those of the batch, and idle ones


class GpuBackend:
    """Every buffer is allocated here, once. Between decoder steps only tokens, margins and probabilities move."""

    def __init__(
        self,
        device: Device,
        encoder: Program,
        decoder: Program | None,
        card: Card,
        profile: MemoryProfile,
        precision: Precision,
        budget: Budget,
    ) -> None:
        self._device, self._encoder, self._decoder = device, encoder, decoder
        self._card, self._profile, self._budget = card, profile, budget
        self.threads: futures.Executor = ThreadPoolExecutor(1)
        self.limits = budget.limits
        rows, tokens = max(budget.rows.values()), max(bucket * count for bucket, count in budget.rows.items())
        sizes = {"ids": tokens, "bounds": 4 * rows, "cap": 1, "slots": max(budget.rows), "tokens": rows}
        self._in = {name: Buffer(device, np.int32, size) for name, size in sizes.items()}
        self._in["position"] = Buffer(device, np.int64, rows)
        self._indices, self._values = Buffer(device, np.int32, 2 * rows), Buffer(device, np.float32, 3 * rows)
        inner, layers, dtype = profile.heads * profile.head_size, range(profile.layers), DTYPES[precision]
        self._memory = {n: Buffer(device, dtype, tokens * inner, False) for i in layers for n in memory_names(i)}
        self._caches = {
            n: Buffer(device, dtype, rows * CACHE_LENGTH * inner, False) for i in layers for n in cache_names(i)
        }
        self._steps: dict[tuple[int, int], Launch] = {}

    def warm_up(self, length: int) -> None:
        """Run the largest batch of each bucket and every decoder shape, so that nothing is built or captured later."""
        for bucket, most in self._budget.rows.items():
            width = min(bucket, self._budget.width(length))
            for rows in self._budget.decoder_rows(bucket) if self._decoder else [most]:
                batch = Batch(np.zeros(rows * width, np.int32), np.array([[width, 0, width, 0]] * rows, np.int32))
                if self._decoder:
                    self.prefill(batch)
                else:
                    self.spans(batch, 1)
            if bucket >= length:
                break

    def _padded(self, batch: Batch) -> np.ndarray:
        return batch.padded(self._budget.width(batch.width), self._card.pad_token)

    def spans(self, batch: Batch, cap: int) -> Spans:
        self._device.activate()
        ids = self._padded(batch)
        arrays = {"ids": ids, "bounds": batch.bounds, "cap": np.array([min(cap, ids.shape[1])])}
        inputs = {name: self._in[name].put(array) for name, array in arrays.items()}
        outputs = {"indices": self._indices.tensor(batch.rows, 2), "values": self._values.tensor(batch.rows, 3)}
        self._encoder.bind(inputs, outputs, self._budget.bucket(ids.shape[1]))()
        return Spans.unpack(*self._results(batch.rows, 2, 3))

    def prefill(self, batch: Batch) -> Prefill:
        self._device.activate()
        ids = self._padded(batch)
        bucket = self._budget.bucket(ids.shape[1])
        rows = next(count for count in self._budget.decoder_rows(bucket) if count >= batch.rows)
        # An idle row attends to one position of whatever its buffer holds: zeros, or an earlier batch's numbers.
        self._in["bounds"].put(np.concatenate((batch.bounds, np.ones((rows - batch.rows, 4), np.int32))))
        inputs = {
            "ids": self._in["ids"].put(ids),
            "bounds": self._in["bounds"].tensor(batch.rows, 4),
            "slots": self._in["slots"].put(np.minimum(np.arange(bucket), ids.shape[1] - 1)),
        }
        shape = batch.rows, self._profile.heads, bucket, self._profile.head_size
        self._encoder.bind(inputs, {name: buffer.tensor(*shape) for name, buffer in self._memory.items()}, bucket)()
        self._device.synchronize()
        if (rows, bucket) not in self._steps:
            self._steps[rows, bucket] = self._bind_step(rows, bucket)
        return feed_prefix(self, _Generation(self._steps[rows, bucket], rows), batch.rows, self._card.decoder_prefix)

    def _bind_step(self, rows: int, bucket: int) -> Launch:
        assert self._decoder
        heads, size = self._profile.heads, self._profile.head_size
        caches = {name: buffer.tensor(rows, heads, CACHE_LENGTH, size) for name, buffer in self._caches.items()}
        shapes = {"tokens": (rows, 1), "position": (rows,), "bounds": (rows, 4)}
        inputs = {name: self._in[name].tensor(*shape) for name, shape in shapes.items()}
        inputs |= {name: buffer.tensor(rows, heads, bucket, size) for name, buffer in self._memory.items()}
        outputs = {"indices": self._indices.tensor(rows, 1), "values": self._values.tensor(rows, 2)}
        return self._decoder.bind(inputs | caches, outputs | {f"new_{n}": t for n, t in caches.items()}, bucket)

    def decode(self, state: _Generation, tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        """Finished rows stay in the batch, so that shapes and addresses never change within a generation."""
        live = np.flatnonzero(tokens != FINISHED)
        # The other rows take a live row's position, since graphs of version 2 read only the first row's.
        fed, at = np.zeros(state.rows, np.int32), np.full(state.rows, positions[live[0]])
        fed[live], at[live] = tokens[live], positions[live]
        self._in["tokens"].put(fed)
        self._in["position"].put(at)
        state.launch()
        indices, values = self._results(state.rows, 1, 2)
        return Tokens(indices[live, 0], *values[live].T)

    def _results(self, rows: int, index_columns: int, value_columns: int) -> tuple[np.ndarray, np.ndarray]:
        indices, values = self._indices.request(rows, index_columns), self._values.request(rows, value_columns)
        self._device.synchronize()
        return indices.copy(), values.copy()
