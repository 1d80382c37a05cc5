"""Labelled windows, cached on disk. Only their index, 28 bytes a window, is held in memory."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.artifacts.card import Card
from ..engine.kinds import kind_of
from ..engine.runtime.shards import cut_shards
from ..engine.text.settings import AnswerOptions, Settings
from ..engine.text.tokenizer import Tokenizer
from ..engine.types import Window
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log, progress_bar
from ..engine.utils.storage import (
    Document,
    atomic_folder,
    cache_lock,
    fingerprint,
    folder_hashes,
    is_intact,
    read_document,
    write_document,
)
from .examples import Examples
from .labels import NOTES, labeller_for
from .recipe import LENGTH

_VERSION = 2  # of the labelling; raise it when that changes
_FIELDS = ("length", "labels", "context_start", "context_end", "first_segment")


class _Summary(Document, frozen=True, kw_only=True):
    questions: int
    notes: dict[str, int]
    files: dict[str, str]


@dataclass(frozen=True)
class Features:
    path: Path  # tokens.bin holds each window's ids and then its labels, as int32
    index: np.ndarray  # [windows, fields]
    offsets: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.index[:, 0]

    def read(self, rows: Sequence[int]) -> tuple[list[Window], list[np.ndarray]]:
        windows, labels = [], []
        with (self.path / "tokens.bin").open("rb") as file:
            for row in rows:
                length, count, start, end, first_segment = self.index[row].tolist()
                file.seek(4 * int(self.offsets[row]))
                stored = np.frombuffer(file.read(4 * (length + count)), "<i4")
                windows.append(Window(stored[:length], start, end, first_segment))
                labels.append(stored[length:])
        return windows, labels


def training_settings(card: Card) -> Settings:
    kind = kind_of(card)
    return kind.settle(AnswerOptions(min(LENGTH, kind.longest_input(card, kind.dev_tokens)), kind.dev_tokens), card)


def load_features(examples: Examples, card: Card, loaded_tokenizer: Any, cache: Path) -> Features:
    settings = training_settings(card)
    tokenizer, spec = Tokenizer.of(loaded_tokenizer), loaded_tokenizer.backend_tokenizer.to_str()
    shaping: tuple[object, ...] = settings.identity, kind_of(card).output, card.end_tokens, spec, tokenizer.segments
    shaping += (tokenizer.chat,) * kind_of(card).takes_chat
    path = cache / "features" / fingerprint(_VERSION, examples.fingerprint, *shaping)
    with cache_lock(path):
        if not is_intact(path, "summary.json", _Summary):
            with atomic_folder(path) as scratch:
                _write(examples, card, tokenizer, settings, scratch)
    summary, index = read_document(path / "summary.json", _Summary), np.load(path / "index.npy")
    for note, count in summary.notes.items():
        if count:
            log.warning("%d of %d training questions %s.", count, summary.questions, NOTES[note])
    if not len(index):
        raise InputError("No training question has an answer that its context holds. Check the data, or use ed_gen.")
    sizes = index[:, 0].astype(np.int64) + index[:, 1]
    return Features(path, index, np.cumsum(sizes) - sizes)


def _write(examples: Examples, card: Card, text: Tokenizer, settings: Settings, folder: Path) -> None:
    cutter, labeller = kind_of(card).cutter(text, settings), labeller_for(card, text)
    index, number = array("i"), 0
    with (folder / "tokens.bin").open("wb") as file, progress_bar("Tokenizing", len(examples.inputs)) as bar:
        for shard in cut_shards(examples.questions()):
            for question, prepared in zip(shard, cutter.prepare(shard), strict=True):
                for w, labels in labeller.label(question, prepared):
                    file.write(np.concatenate((w.ids, labels)).astype("<i4").tobytes())
                    index.extend((len(w.ids), len(labels), w.context_start, w.context_end, w.first_segment))
                number += 1
            bar.advance(len(shard))
    np.save(folder / "index.npy", np.array(index, np.int32).reshape(-1, len(_FIELDS)))
    write_document(
        folder / "summary.json", _Summary(questions=number, notes=dict(labeller.counts), files=folder_hashes(folder))
    )
