"""The backend contract on a device. CUDA, TensorRT, PyTorch and the emulation on a CPU all share this code."""

import threading
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from ...artifacts.card import Card
from ...artifacts.folder import GRAPH_VERSIONS, OLDEST_GRAPH_VERSION, MemoryProfile
from ...types import FINISHED, Batch, Precision, Spans, Tokens
from ..protocol import Prefill, feed_prefix
from .buffers import Buffer, EncoderInputs
from .decoder import Decoder
from .device import Device, Program
from .generation import generate_continuously
from .shapes import DTYPES, Budget

IN_FLIGHT = 2  # batches: while the device computes one, the next is already queued behind it


class GpuReader(NamedTuple):
    """What a backend needs to know of the graphs that it runs."""

    card: Card
    profile: MemoryProfile
    precision: Precision
    version: int = GRAPH_VERSIONS["cuda"]  # of its graphs

    @property
    def one_position(self) -> bool:
        """Whether its decoder takes the first row's position for all rows."""
        return self.version == OLDEST_GRAPH_VERSION


class _SpanBuffers(NamedTuple):
    inputs: EncoderInputs
    indices: Buffer
    values: Buffer
    logits: Buffer


class _Generation(NamedTuple):
    bucket: int
    lengths: np.ndarray


class GpuBackend:
    """Each batch in flight has a thread and buffers of its own, and all share the device's one stream.

    A generative reader has one thread, since ONNX Runtime keeps its CUDA graphs by thread.
    """

    def __init__(
        self, device: Device, programs: Sequence[Program], reader: GpuReader, budget: Budget, streams: int = 1
    ) -> None:
        self._device, self._programs, self._reader, self._budget = device, programs, reader, budget
        generates, card = len(programs) > 1, reader.card
        streams = 1 if generates else min(streams, IN_FLIGHT)
        self.threads: futures.Executor = ThreadPoolExecutor(streams)
        self.limits = budget.limits(streams, generates)
        self._queueing, self._free = threading.Lock(), SimpleQueue[_SpanBuffers]()
        if generates:
            self._decoder = Decoder(device, programs, card, reader.profile, DTYPES[reader.precision], budget)
            return
        rows, tokens = max(budget.rows.values()), max(budget.tokens, *budget.rows)
        for _ in range(streams):
            outputs = (
                Buffer(device, np.int32, 2 * rows),
                *(Buffer(device, np.float32, n) for n in (3 * rows, 2 * tokens)),
            )
            self._free.put(_SpanBuffers(EncoderInputs(device, budget, card.pad_token), *outputs))

    def warm_up(self, length: int) -> None:
        """Run the largest batch of each bucket and every decoder shape, so that nothing is built or captured later."""
        self._device.activate()
        for bucket in self._budget.rows:
            width = min(bucket, self._budget.width(length))
            rows = self._budget.batch_rows(width)
            batch = Batch(np.zeros(rows * width, np.int32), np.array([[width, 0, width, 0]] * rows, np.int32))
            if len(self._programs) > 1:
                self._decoder.warm_up(batch, bucket)
            else:
                self.spans(batch, 1)
            if bucket >= length:
                break

    def spans(self, batch: Batch, cap: int) -> Spans:
        self._device.activate()
        width, buffers = self._budget.width(batch.width), self._free.get()
        band = np.arange(min(cap, width))
        wanted: dict[str, tuple[Buffer, tuple[int, ...]]]
        wanted = {"indices": (buffers.indices, (batch.rows, 2)), "values": (buffers.values, (batch.rows, 3))}
        if self._programs[0].has_output("logits"):
            wanted["logits"] = buffers.logits, (batch.rows, width, 2)
        try:
            with self._queueing:
                inputs = buffers.inputs.put(batch, band=band, cap=np.array([len(band)]))
                outputs = {name: buffer.tensor(*shape) for name, (buffer, shape) in wanted.items()}
                self._programs[0].bind(inputs, outputs, self._budget.bucket(width))()
                requested = [buffer.request(*shape) for buffer, shape in wanted.values()]
                wait = self._device.record()
            wait()
            return Spans.unpack(*(array.copy() for array in requested))
        finally:
            self._free.put(buffers)

    def prefill(self, batch: Batch) -> Prefill:
        self._device.activate()
        state = _Generation(self._budget.bucket(self._budget.width(batch.width)), batch.lengths)
        self._decoder.encode(batch, state.bucket)
        return feed_prefix(self, state, batch.rows, self._reader.card.decoder_prefix)

    def decode(self, state: _Generation, tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        live = tokens != FINISHED
        fed, at = np.where(live, tokens, 0), np.where(live, positions, positions[live][0])  # for `one_position`
        return Tokens(*(column[0, live] for column in self._decoder.run(*state, at, fed[None], 0, steps=1)))

    def generate(self, batch: Batch, end_tokens: Sequence[int], caps: np.ndarray, most_rows: int = 0) -> Tokens:
        self._device.activate()
        prefix, refill = self._reader.card.decoder_prefix, not self._reader.one_position
        return generate_continuously(self._decoder, batch, prefix, end_tokens, caps, most_rows, refill)
