"""The tuned CPU backend: ONNX Runtime, one unpadded input a call, and one single-threaded stream for each core."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import CAUSAL_GRAPH, MEMORY_SLOTS, int8_name
from ..types import FINISHED, Batch, Spans, Tokens
from ..utils import hardware
from .causal.on_states import DecoderOnStates
from .causal.onnx_cpu import CpuModelRunner
from .causal.scheduler import Scheduler
from .memory import AttentionBudget
from .ort import ort
from .protocol import Backend, BackendConfig, Limits, Prefill, feed_prefix, round_up
from .search import best_spans, best_tokens
from .sessions import open_session

_DECODER_ROWS = 32  # a step reads every decoder weight once, however many rows share it
_DECODER_TOKENS = 16384
_IN_CHUNKS = 3  # the version of the kernels from which their decoder takes chunks of tokens
_LONG = 1024  # after a longer input, the arena gives its memory back


def _decoder_width(length: int) -> int:
    """Rounding depends on the padded width, so a row's width must follow from its own length alone."""
    return round_up(length, max(128, 1 << (length.bit_length() - 2)))


def _decoder_rows(width: int) -> int:
    return max(1, min(_DECODER_ROWS, _DECODER_TOKENS // width))


def _compacted(array: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`array[kept]` in place. Copies of ever other sizes would fragment the heap."""
    for to, row in enumerate(np.flatnonzero(kept).tolist()):
        if to != row:
            array[to] = array[row]
    return array[: kept.sum()]


@dataclass
class _Generation:
    rows: np.ndarray  # the rows of the batch that are still live
    slots: np.ndarray  # which of the decoder's memories holds each of those
    feeds: dict[str, np.ndarray]  # the memories, their masks and the KV cache


class OnnxCpuBackend:
    def __init__(
        self,
        graph_files: Sequence[Path],
        card: Card,
        streams: int,
        beside: "OnnxCpuBackend | None" = None,
        session: Callable[[Path, int], Any] = open_session,
    ) -> None:
        encoder, *decoder = graph_files
        self._prefix = card.decoder_prefix
        self.threads: futures.Executor = beside.threads if beside else ThreadPoolExecutor(streams)
        self.cores = threads = max(1, hardware.cores() // streams)  # of each stream
        self._encoder = session(encoder, threads)
        metadata = self._encoder.get_modelmeta().custom_metadata_map
        self._bytes_per_square = int(metadata["bytes_per_square"])
        self.kernel_version, self.hidden = int(metadata.get("kernels", 0)), self._encoder.get_outputs()[-1].shape[-1]
        self._inputs = [value.name for value in self._encoder.get_inputs()]
        if decoder:
            # Stock operators get one thread: split among several, their attention products would round another way.
            self._decoder = session(decoder[0], threads if self.kernel_version else 1)
            self._caches = {v.name: v.shape for v in self._decoder.get_inputs() if v.name.startswith("past")}
            self.limits = Limits(streams, _decoder_width, _decoder_rows, None, widths=MEMORY_SLOTS)
        else:
            self.limits = Limits(streams, lambda length: length, lambda width: 1, None)
        self.budget: AttentionBudget = beside.budget if beside else AttentionBudget()
        self._shrink = ort.RunOptions()
        self._shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def forward(self, row: Batch) -> np.ndarray:
        """The logits [length, 2], or a generative reader's encoder states [length, hidden], of one row."""
        length, given = len(row.ids), {"ids": row.ids[None], "bounds": row.bounds}
        feeds = {name: given[name] for name in self._inputs}
        with self.budget.room_for(length, self._bytes_per_square):
            return self._encoder.run(None, feeds, self._shrink if length > _LONG else None)[0][0]

    def spans(self, batch: Batch, cap: int) -> Spans:
        return best_spans(map(self.forward, batch.split()), batch, cap)

    def encode_rows(self, rows: list[Batch], places: list[np.ndarray]) -> None:
        """Each row is also offered behind the waiting jobs, so a stream that has run out of those takes a share."""

        def encode(number: int) -> None:
            places[number][: len(rows[number].ids)] = self.forward(rows[number])

        offers = [self.threads.submit(encode, number) for number in range(len(rows))]
        try:
            for number in reversed(range(len(rows))):
                encode(number) if offers[number].cancel() else offers[number].result()
        finally:
            for offer in offers:
                offer.cancel()
            places.clear()  # a cancelled offer stays queued, and must not keep the states alive

    def encode(self, batch: Batch) -> _Generation:
        lengths = batch.lengths
        widths = np.array([_decoder_width(length) for length in lengths.tolist()])
        slots = np.minimum(np.cumsum(np.diff(widths, prepend=widths[0]) != 0), MEMORY_SLOTS - 1)
        feeds, places = {}, list[np.ndarray]()
        for slot in range(MEMORY_SLOTS):
            rows = np.flatnonzero(slots == slot)
            width = widths[rows].max(initial=1)
            feeds[f"memory_{slot}"] = np.zeros((len(rows), width, self.hidden), np.float32)
            places += list(feeds[f"memory_{slot}"])
            real = np.arange(width) < lengths[rows, None, None]  # [rows, 1, width]
            feeds[f"memory_mask_{slot}"] = np.where(real, 0, -np.inf).astype(np.float32)
        self.encode_rows(batch.split(), places)
        for name, (_, heads, _, size) in self._caches.items():
            feeds[name] = np.empty((batch.rows, heads, 0, size), np.float32)
        return _Generation(np.arange(batch.rows), slots, feeds)

    def prefill(self, batch: Batch) -> Prefill:
        return feed_prefix(self, self.encode(batch), batch.rows, self._prefix)

    def decode(self, state: _Generation, tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        return best_tokens(self.decode_logits(state, tokens, positions))

    def decode_logits(self, state: _Generation, tokens: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """[live rows, vocabulary]. The graph takes one position, so it runs once for each that the rows are at."""
        live = tokens[state.rows] != FINISHED
        if not live.all():
            state.feeds = {name: _compacted(state.feeds[name], kept) for name, kept in self._rows_of(state, live)}
            state.rows, state.slots = state.rows[live], state.slots[live]
        tokens, positions = tokens[state.rows], positions[state.rows]
        if (positions == positions[0]).all():
            logits, caches = self._step(state.feeds, tokens, positions[0])
            state.feeds |= caches
            return logits
        for name in self._caches:  # room for the token of the row that is furthest
            state.feeds[name] = np.pad(state.feeds[name][:, :, : positions.max()], ((0, 0), (0, 0), (0, 1), (0, 0)))
        parts = []
        for position in np.unique(positions):
            chosen = positions == position
            feeds = {name: state.feeds[name][kept] for name, kept in self._rows_of(state, chosen)}
            logits, caches = self._step(feeds, tokens[chosen], position)
            parts.append(logits)
            for name, grown in caches.items():
                state.feeds[name][chosen, :, : position + 1] = grown
        return np.concatenate(parts)[np.argsort(np.argsort(positions, kind="stable"))]

    def _rows_of(self, state: _Generation, chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each feed's name, with the flags of `chosen` for the rows that it holds."""
        yield from ((name, chosen) for name in self._caches)
        for slot in range(MEMORY_SLOTS):
            yield from ((name, chosen[state.slots == slot]) for name in (f"memory_{slot}", f"memory_mask_{slot}"))

    def _step(
        self, feeds: dict[str, np.ndarray], tokens: np.ndarray, position: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        past = {name: np.ascontiguousarray(feeds[name][:, :, :position]) for name in self._caches}
        step = {"tokens": tokens[:, None], "position": np.array([position], np.int64)}
        logits, *caches = self._decoder.run(None, feeds | past | step)
        return logits[:, 0], dict(zip(self._caches, caches, strict=True))


def _is_causal(graph_files: Sequence[Path]) -> bool:
    return graph_files[0].name in (CAUSAL_GRAPH, int8_name(CAUSAL_GRAPH))


def cpu_backend(
    graph_files: Sequence[Path],
    card: Card,
    streams: int,
    beside: Any = None,
    session: Callable[[Path, int], Any] = open_session,
) -> Backend:
    """A decoder-only model has one stream on all cores, so that all questions share one KV cache."""
    if _is_causal(graph_files):
        model = CpuModelRunner(session(graph_files[0], hardware.cores()), card.max_length)
        return Scheduler(model, beside.threads if beside else None)
    session = cache(session)
    encoder = OnnxCpuBackend(graph_files[:1], card, streams, beside, session)
    if len(graph_files) == 1:
        return encoder
    if encoder.kernel_version < _IN_CHUNKS:
        return OnnxCpuBackend(graph_files, card, streams, encoder, session)
    limits = Limits(streams, lambda length: length, _decoder_rows, None, widths=sys.maxsize)
    return DecoderOnStates(encoder, session(graph_files[1], encoder.cores), card.decoder_prefix, limits)


def open_backend(config: BackendConfig) -> Backend:
    # A long answer has many chances of a close call, so a decoder-only model's fp32 weights are worth packing.
    session = partial(open_session, library=config.library, seldom=config.seldom and not _is_causal(config.graph_files))
    return cpu_backend(config.graph_files, config.card, config.streams, config.beside, session)
