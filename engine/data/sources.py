"""Finds the files that a request names, and the set that each one holds."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError, flag
from ..utils.progress import log
from ..utils.storage import safe_name
from ..utils.workspace import Workspace
from .catalog import ABBREVIATIONS, Split, canonical_name, is_official, official_files, set_order
from .fetch import explain, fetch
from .file import DataFile
from .formats.columns import Schema
from .in_memory import IN_MEMORY_SET, InMemoryTable
from .question import Question
from .request import DataRequest
from .store import QuestionStore
from .table import QuestionTable

SAMPLE = Path(__file__).with_name("sample")

_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".parquet")
_PACKED_SUFFIXES = (".gz", ".zip")


@dataclass(frozen=True)
class Source:
    """One set of a file or an in-memory table."""

    name: str
    table: QuestionTable
    subset: str | None = None  # where the table holds several sets

    @property
    def index(self) -> np.ndarray:
        return self.table.index[self.subset]

    @property
    def stem(self) -> str:
        return safe_name(_stem(self.table))

    @property
    def is_published(self) -> bool:
        return self.table.published[self.subset]

    def is_official(self, split: Split) -> bool:
        return self.table.path is not None and is_official(self.name, split, self.table.path)

    def questions(self, rows: Any = slice(None)) -> Iterator[Question]:
        """Those of some rows of the index."""
        return (self.table.store.get(offset)[1] for offset in self.index["offset"][rows].tolist())


class DataFiles:
    """The files of one command. Each is parsed once, however many requests name it."""

    def __init__(self, downloads: Path | None = None) -> None:
        self._downloads, self._store = downloads or Workspace().downloads, QuestionStore()
        self._files: dict[object, DataFile] = {}

    def sources(self, data: Sequence[Any], request: DataRequest, split: Split) -> tuple[list[Source], dict[str, str]]:
        """The sets of `data`, or else the official ones of `split`, and why any of those could not be had."""
        schema, failures = request.schema, dict[str, str]()
        if data:
            tables = dict.fromkeys(table for item in data for table in self._tables(item, schema, request.encoding))
            sources = [source for table in tables for source in _sources(table)]
            wanted = set(choose_sets(request.sets, [source.name for source in sources]))
            sources = [source for source in sources if source.name in wanted]
        else:
            if schema.named:
                raise InputError(
                    f"{flag('columns')} is for your own files, and none is given. Give {flag('data', 'PATH')}."
                )
            files = official_files(split)
            fetched, failures = fetch([files[name] for name in choose_sets(request.sets, list(files))], self._downloads)
            if not fetched:
                raise InputError(explain(failures))
            sources = [
                source
                for path in fetched
                for table in self._tables(path, schema, "utf-8")
                for source in _sources(table)
            ]
        return sorted(sources, key=lambda source: set_order(source.name)), failures

    def _tables(self, item: Any, schema: Schema, encoding: str | None) -> Sequence[QuestionTable]:
        if not isinstance(item, str | os.PathLike):
            return [InMemoryTable(item, schema, self._store)]
        encoding = "utf-8" if item == "sample" else encoding
        files = (DataFile(path, schema, encoding, self._store) for path in _expand(item))
        return [self._files.setdefault((file.path.resolve(), schema, encoding), file) for file in files]


def choose_sets(asked: Sequence[str], available: Sequence[str]) -> list[str]:
    """The available sets that were asked for under any of their names, or all of them."""
    known = {name.lower(): name for name in available}
    chosen = []
    for name in asked:
        spelled = name.strip().lower()
        match = known.get(spelled) or known.get((canonical_name(name) or ABBREVIATIONS.get(spelled, "")).lower())
        if match is None:
            raise InputError(
                f"{flag('sets')} names '{name}', which is not among these sets: {', '.join(known.values())}."
            )
        chosen.append(match)
    return list(dict.fromkeys(chosen or available))


def _expand(item: str | os.PathLike[str]) -> list[Path]:
    if item == "sample":
        return sorted(SAMPLE.glob("*.jsonl"))
    path = Path(item).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a path, or the word sample.")
    if not path.is_dir():
        return [path]
    entries = sorted(path.iterdir())
    found = [entry for entry in entries if entry.is_file() and _looks_like_data(entry.name)]
    if passed_over := [entry.name for entry in entries if entry not in found]:
        log.warning("Passed over in %s: %s", path, ", ".join(passed_over))
    if not found:
        raise InputError(
            f"{path}: no data file ({', '.join(_DATA_SUFFIXES)}) is directly in this folder. Name the files."
        )
    return found


def _without(name: str, suffixes: tuple[str, ...]) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(suffixes) else name


def _looks_like_data(name: str) -> bool:
    hidden = name.startswith((".", "~$"))  # the second is Excel's mark on an open file
    return not hidden and _without(name, _PACKED_SUFFIXES).lower().endswith(_DATA_SUFFIXES)


def _stem(table: QuestionTable) -> str:
    return _without(_without(table.path.name, _PACKED_SUFFIXES), _DATA_SUFFIXES) if table.path else IN_MEMORY_SET


def _sources(table: QuestionTable) -> Iterator[Source]:
    stem, own = _stem(table), (table.header.dataset or "").strip()
    for subset in table.subsets:
        if subset:
            yield Source(canonical_name(subset) or safe_name(subset), table, subset)
        else:
            yield Source(canonical_name(own) or canonical_name(stem.partition(".")[0]) or safe_name(own or stem), table)
