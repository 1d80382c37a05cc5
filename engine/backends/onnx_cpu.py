"""The tuned CPU backend: ONNX Runtime, one unpadded input a call, and one single-threaded stream for each core."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import DECODER_GRAPH, MEMORY_SLOTS, Calibration, encoder_graph_name, int8_name
from ..utils import hardware
from .memory import AttentionBudget
from .ort import ort
from .protocol import FINISHED, LENGTH, Batch, Limits, Recheck, Spans, Tokens, round_up
from .search import best_spans, best_tokens

_DECODER_ROWS = 32  # a step reads every decoder weight once, however many rows share it
_DECODER_TOKENS = 16384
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


def open_session(path: Path, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every length that it has seen
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(
        str(path),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # slower than the Add and LayerNormalization that it replaces
    )


@dataclass
class _Generation:
    rows: np.ndarray  # the rows of the batch that are still live
    slots: np.ndarray  # which of the decoder's memories holds each of those
    feeds: dict[str, np.ndarray]
    position: int = 0


class OnnxCpuBackend:
    def __init__(
        self,
        graphs: Path,
        card: Card,
        streams: int,
        int8: bool = False,
        session: Callable[[Path, int], Any] = open_session,
    ) -> None:
        encoder, decoder = (graphs / (int8_name(n) if int8 else n) for n in (encoder_graph_name(card), DECODER_GRAPH))
        self.threads: Executor = ThreadPoolExecutor(streams)
        threads = max(1, hardware.cores() // streams)
        self._encoder = session(encoder, threads)
        self._inputs = [value.name for value in self._encoder.get_inputs()]
        if card.generative:
            # One thread always: split among several, its attention products would round another way.
            self._decoder = session(decoder, 1)
            self._hidden = self._encoder.get_outputs()[-1].shape[-1]
            self._caches = [value for value in self._decoder.get_inputs() if value.name.startswith("past")]
            self.limits = Limits(streams, _decoder_width, _decoder_rows, None, widths=MEMORY_SLOTS)
        else:
            self.limits = Limits(streams, lambda length: length, lambda width: 1, None)
        self._budget = AttentionBudget(int(self._encoder.get_modelmeta().custom_metadata_map["bytes_per_square"]))
        self._shrink = ort.RunOptions()
        self._shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def recheck_on(self, exact: "OnnxCpuBackend", calibration: Calibration) -> None:
        exact._budget, exact.threads = self._budget, self.threads
        self.limits = replace(self.limits, recheck=Recheck(exact, calibration.threshold, calibration.reach))

    def forward(self, row: Batch) -> np.ndarray:
        """The logits [length, 2], or a generative reader's encoder states [length, hidden], of one unpadded row."""
        length = row.width
        feeds = {name: getattr(row, name) for name in self._inputs}
        with self._budget.room_for(length):
            return self._encoder.run(None, feeds, self._shrink if length > _LONG else None)[0][0]

    def spans(self, batch: Batch, cap: int) -> Spans:
        return best_spans(map(self.forward, batch.unpadded()), batch, cap)

    def _encode(self, rows: list[Batch], places: list[np.ndarray]) -> None:
        """Each row is also offered behind the waiting jobs, so a stream that has run out of those takes a share."""

        def encode(number: int) -> None:
            places[number][: rows[number].width] = self.forward(rows[number])

        offers = [self.threads.submit(encode, number) for number in range(len(rows))]
        try:
            for number in reversed(range(len(rows))):
                encode(number) if offers[number].cancel() else offers[number].result()
        finally:
            for offer in offers:
                offer.cancel()
            places.clear()  # a cancelled offer stays queued, and must not keep the states alive

    def begin(self, batch: Batch) -> _Generation:
        lengths = batch.bounds[:, LENGTH]
        widths = np.array([_decoder_width(length) for length in lengths.tolist()])
        slots = np.minimum(np.cumsum(np.diff(widths, prepend=widths[0]) != 0), MEMORY_SLOTS - 1)
        feeds, places = {}, list[np.ndarray]()
        for slot in range(MEMORY_SLOTS):
            rows = np.flatnonzero(slots == slot)
            width = widths[rows].max(initial=1)
            feeds[f"memory_{slot}"] = np.zeros((len(rows), width, self._hidden), np.float32)
            places += list(feeds[f"memory_{slot}"])
            real = np.arange(width) < lengths[rows, None, None]  # [rows, 1, width]
            feeds[f"memory_mask_{slot}"] = np.where(real, 0, -np.inf).astype(np.float32)
        self._encode(batch.unpadded(), places)
        for cache in self._caches:
            feeds[cache.name] = np.empty((batch.rows, cache.shape[1], 0, cache.shape[3]), np.float32)
        return _Generation(np.arange(batch.rows), slots, feeds)

    def step_logits(self, state: _Generation, tokens: np.ndarray) -> np.ndarray:
        live = tokens[state.rows] != FINISHED
        if not live.all():
            kept = {cache.name: live for cache in self._caches}
            for slot in set(state.slots[~live].tolist()):
                kept[f"memory_{slot}"] = kept[f"memory_mask_{slot}"] = live[state.slots == slot]
            state.feeds.update({name: _compacted(state.feeds[name], rows) for name, rows in kept.items()})
            state.rows, state.slots = state.rows[live], state.slots[live]
        step = {"tokens": tokens[state.rows, None], "position": np.array([state.position], np.int64)}
        logits, *caches = self._decoder.run(None, state.feeds | step)
        state.feeds.update(zip((cache.name for cache in self._caches), caches, strict=True))
        state.position += 1
        return logits[:, 0]

    def step(self, state: _Generation, tokens: np.ndarray) -> Tokens:
        return best_tokens(self.step_logits(state, tokens))
