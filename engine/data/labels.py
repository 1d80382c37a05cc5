"""Reads a table of people's verdicts on predictions."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ..utils.errors import InputError
from .formats.cells import cell_text, cell_truth
from .formats.columns import Schema
from .formats.file import FileRows
from .formats.memory import memory_rows
from .formats.rows import at_row

_LABELS = Schema(holds="labels")


class Label(NamedTuple):
    set: str | None  # with none, it holds in any set
    id: str
    prediction: str
    correct: bool
    audit: bool  # its question was drawn at random


def read_labels(given: Any) -> list[Label]:
    """From a path, or rows in any form that data may have. Each comes once, and a row with no verdict gives none."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        source, rows = str(path), FileRows(path, _LABELS).rows()
    else:
        source, rows = "The labels", memory_rows(given, _LABELS, "The labels")
    labels: dict[tuple[str | None, str, str], Label] = {}
    for row in rows:
        cells = {role: row.values[position] for role, position in row.columns.single.items()}
        with at_row(source, row):
            if (correct := cell_truth(cells["correct"], "verdict")) is None:
                continue
            name, identifier, prediction = (
                cell_text(cells.get(role), role) or "" for role in ("set", "id", "prediction")
            )
            if not identifier.strip():
                raise InputError("the id is missing. Give each row its question's id.")
            key = name.strip() or None, identifier.strip(), prediction
            label = Label(*key, correct, bool(cell_truth(cells.get("audit"), "audit mark")))
            earlier = labels.get(key, label)
            if earlier.correct != correct:
                raise InputError(f"this prediction for {label.id} is labelled both correct and wrong. Remove one.")
            labels[key] = label._replace(audit=label.audit or earlier.audit)
    return list(labels.values())
