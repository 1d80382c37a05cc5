"""Reads predictions that were made elsewhere, and their no-answer scores."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.storage import safe_name
from .formats.cells import cell_text
from .formats.columns import Columns, Named, Schema, find_columns, is_only_gold, plain_name
from .formats.file import FileRows
from .formats.memory import memory_rows
from .formats.rows import Row, at_row

_SCORES = Schema(holds="scores")


@dataclass(frozen=True)
class Predictions:
    name: str  # of the run that they become
    label: str  # in messages
    texts: dict[str, str]  # by question id
    maybe_gold: str | None = None  # their column, where its table could be a copy of the data

    @classmethod
    def of(cls, given: Any, named: Named = ()) -> "Predictions":
        """From a path, a dict from id to text, or rows with an id and a prediction in any form that data may have."""
        name = safe_name(Path(given).stem) if isinstance(given, str | os.PathLike) else "predictions"
        schema = Schema(tuple(pair for pair in named if pair[0] == "prediction"), "predictions")
        label, rows = _rows(given, schema, "The predictions")
        texts, maybe_gold = dict[str, str](), None
        for row, key, value in _pairs(label, rows, schema):
            maybe_gold = maybe_gold or (None if schema.named else _maybe_gold(row.columns, named))
            with at_row(label, row):
                if (text := cell_text(value, "prediction")) is None and not row.tabular:
                    raise InputError('the prediction is missing. For no answer, write "".')
                if texts.setdefault(key, text or "") != (text or ""):
                    raise InputError(f"the id {key} has two different predictions. Remove one.")
        return cls(name, label, texts, maybe_gold)


@dataclass(frozen=True)
class NoAnswerScores:
    label: str
    scores: dict[str, float]  # by question id. A higher one speaks for abstaining.

    @classmethod
    def of(cls, given: Any) -> "NoAnswerScores":
        """From any form that predictions may have."""
        label, rows = _rows(given, _SCORES, "The no-answer scores")
        scores: dict[str, float] = {}
        for row, key, value in _pairs(label, rows, _SCORES):
            with at_row(label, row):
                if scores.setdefault(key, score := _finite_number(value)) != score:
                    raise InputError(f"the id {key} has two different scores. Remove one.")
        return cls(label, scores)


def _maybe_gold(columns: Columns, named: Named) -> str | None:
    names, own = columns.names, columns.names[columns.single["prediction"]]
    golds = "answer", *(plain_name(name) for role, name in named if "answer" in role)
    return own if plain_name(own) in golds and names[2:] and not any(map(is_only_gold, names)) else None


def _finite_number(value: Any) -> float:
    try:
        number = float(value if isinstance(value, Real) else cell_text(value, "score") or "nan")
    except (ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        raise InputError("the score is not a finite number. Write it as in -2.5.")
    return number


def _rows(given: Any, schema: Schema, label: str) -> tuple[str, Iterable[Row]]:
    """With the name that messages give them."""
    if isinstance(given, str | os.PathLike):
        file = FileRows(Path(given).expanduser(), schema)
        label = str(file.path)
        if file.start.form != "document":
            return label, file.rows()
        given = file.document
    if not isinstance(given, Mapping) or _is_table(given, schema):
        return label, memory_rows(given, schema, label)
    for key, value in given.items() if schema.holds == "predictions" else ():
        if not isinstance(value, str):
            raise InputError(f"{label}: the value of '{key}' is not text. {schema.shape}")
    columns = Columns(tuple(schema.required), {role: position for position, role in enumerate(schema.required)})
    return label, (Row(f"id {key}", columns, (str(key), str(value))) for key, value in given.items())


def _is_table(given: Mapping[Any, Any], schema: Schema) -> bool:
    """One row, columns, or a list of rows under a key."""
    listed = any(isinstance(value, list) and key in ("data", "predictions") for key, value in given.items())
    try:
        return listed or (len(given) < 64 and find_columns(tuple(map(str, given)), schema) is not None)
    except InputError:  # ambiguous columns, which are named where they are read
        return True


def _pairs(label: str, rows: Iterable[Row], schema: Schema) -> Iterator[tuple[Row, str, Any]]:
    """Each row with its id and its value."""
    for row in rows:
        identifier, value = (row.values[row.columns.single[role]] for role in schema.required)
        with at_row(label, row):
            if (key := cell_text(identifier, "id")) is None:
                raise InputError("the id is missing. Give each row its question's id.")
        yield row, key.strip(), value
