"""Records as an Arrow table."""

from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

import msgspec
import pyarrow

from ..scoring.records import Record

_TYPES = {str: pyarrow.string(), float: pyarrow.float64(), int: pyarrow.int64(), bool: pyarrow.bool_()}


def records_table(records: Sequence[Record], causes: Sequence[str | None]) -> pyarrow.Table:
    """`passage` holds numbers if no passage has a text for its id, and else text. `extra` has a field a column."""
    rows = msgspec.to_builtins(records)
    placed = [entry for row in rows for entry in (row, *row["alternatives"]) if entry["passage"] is not None]
    numbered = all(isinstance(entry["passage"], int) for entry in placed)
    for entry in () if numbered else placed:
        entry["passage"] = str(entry["passage"])
    columns = dict.fromkeys(name for row in rows for name in row["extra"])
    for row in () if columns else rows:
        row["extra"] = None  # Parquet cannot hold a struct with no field
    special = {
        "passage": _TYPES[int if numbered else str],
        "extra": pyarrow.struct([(name, _TYPES[str]) for name in columns]) if columns else pyarrow.null(),
    }

    def fields(struct: Any) -> list[tuple[str, Any]]:
        return [
            (f.name, special[f.name] if f.name in special else arrow_type(f.type))
            for f in msgspec.structs.fields(struct)
        ]

    def arrow_type(kind: Any) -> Any:
        inner = (*get_args(kind), kind)[0]
        inner = str if get_origin(inner) is Literal else inner
        plain = _TYPES[inner] if inner in _TYPES else pyarrow.struct(fields(inner))
        return pyarrow.list_(plain) if get_origin(kind) is tuple else plain

    table = pyarrow.Table.from_pylist(rows, pyarrow.schema(fields(Record)))
    return table.append_column("cause", pyarrow.array(causes, _TYPES[str]))
