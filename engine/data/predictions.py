"""Reads predictions that were made elsewhere."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.storage import safe_name
from .formats.columns import PREDICTIONS_SHAPE, Columns, Schema, find_columns
from .formats.file import FileRows
from .formats.memory import memory_rows
from .formats.rows import Row, at_row, cell_text, told_of_guesses

_SCHEMA = Schema(predictions=True)


@dataclass(frozen=True)
class Predictions:
    name: str  # of the run that they become
    label: str  # in messages
    texts: dict[str, str]  # by question id

    @classmethod
    def of(cls, given: Any) -> "Predictions":
        """From a path, a dict from id to text, or rows with an id and a prediction in any form that data may have."""
        name, label = "predictions", "The predictions"
        if isinstance(given, str | os.PathLike):
            file = FileRows(Path(given).expanduser(), _SCHEMA)
            name, label = safe_name(file.path.stem), str(file.path)
            if file.start.form != "document":
                return cls(name, label, _collect(label, _row_pairs(label, file.rows())))
            given = file.document
        if not isinstance(given, Mapping) or _is_table(given):
            return cls(name, label, _collect(label, _row_pairs(label, memory_rows(given, _SCHEMA, label))))
        for key, text in given.items():
            if not isinstance(text, str):
                raise InputError(f"{label}: the value of '{key}' is not text. {PREDICTIONS_SHAPE}")
        rows = (Row(f"id {key}", _PAIR, (str(key), str(text))) for key, text in given.items())
        return cls(name, label, _collect(label, _row_pairs(label, rows)))


_PAIR = Columns({"id": 0, "prediction": 1}, (), False, ())


def _is_table(given: Mapping[Any, Any]) -> bool:
    """One row, columns, or a list of rows under a key."""
    listed = any(isinstance(value, list) and key in ("data", "predictions") for key, value in given.items())
    try:
        return listed or (len(given) < 64 and find_columns(tuple(map(str, given)), _SCHEMA) is not None)
    except InputError:  # ambiguous columns, which are named where they are read
        return True


def _row_pairs(label: str, rows: Iterable[Row]) -> Iterator[tuple[str, str, str]]:
    for row in told_of_guesses(label, rows):
        with at_row(label, row):
            key, text = (cell_text(row.values[row.columns.single[role]], role) for role in _SCHEMA.required)
            if key is None or (text is None and not row.tabular):
                raise InputError(f'the {"id" if key is None else "prediction"} is missing. For no answer, write "".')
        yield row.place, key.strip(), text or ""


def _collect(label: str, pairs: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for place, key, text in pairs:
        if texts.setdefault(key, text) != text:
            raise InputError(f"{label}, {place}: the id {key} has two different predictions. Remove one.")
    return texts
