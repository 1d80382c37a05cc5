"""Rows that a Python program holds: a list of dicts, or a table of pandas, Polars, pyarrow or `datasets`.

None of those libraries is imported unless the data is theirs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...utils.errors import InputError
from .columns import Schema, find_columns, no_columns
from .json_rows import value_rows
from .rows import Row


def memory_rows(data: Any, schema: Schema, label: str) -> Iterator[Row]:
    if isinstance(data, Mapping) and any(hasattr(part, "with_format") for part in data.values()):
        raise InputError(f"{label} holds the splits {', '.join(map(str, data))}. Give one, as in data['validation'].")
    if isinstance(data, Mapping | list | tuple):
        yield from value_rows(label, plain_value(data), schema)
        return
    names, column, is_single = _columns(data, label)
    try:
        if not (columns := find_columns(names, schema)):
            raise InputError(no_columns(names, schema))
    except InputError as error:
        raise InputError(f"{label}: {error.quoted}") from error
    read = columns.used + [position for position, _ in columns.extra if is_single(position)]
    for number, cells in enumerate(zip(*map(column, read), strict=True)):
        values = dict(zip(read, map(plain_value, cells), strict=True))
        yield Row(f"row {number}", columns, list(map(values.get, range(len(names)))))


def _columns(data: Any, label: str) -> tuple[tuple[str, ...], Callable[[int], Iterable[Any]], Callable[[int], bool]]:
    """Their names, and by its position each one's cells and whether those are single values."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):  # pandas, whose columns may mix types as Arrow's may not
        index = [name for name in data.index.names if name is not None and name not in data.columns]
        frame = data.reset_index(index) if index else data
        return (
            tuple(map(str, frame.columns)),
            lambda position: frame.iloc[:, position].array,
            lambda position: not any(isinstance(cell, list | dict | np.ndarray) for cell in frame.iloc[:1, position]),
        )
    import pyarrow

    from .parquet import is_single_value, shortest_floats

    try:  # a Dataset's own Arrow table ignores its selection and order
        table = pyarrow.table(data.with_format("arrow")[:] if hasattr(data, "with_format") else data)
    except (TypeError, ValueError, NotImplementedError, pyarrow.ArrowException) as error:
        raise InputError(
            f"{label} is not data that qaeval reads. Give a path, a list of dicts, or a table of pandas, Polars, "
            "pyarrow or datasets."
        ) from error
    return (
        tuple(table.column_names),
        lambda position: (cell.as_py() for cell in shortest_floats(table.column(position))),
        lambda position: is_single_value(table.schema.field(position).type),
    )


def plain_value(value: Any, depth: int = 0) -> Any:
    """As JSON would hold it. Deeper than any data's shape, a value is left as it is."""
    if isinstance(value, str) or depth > 12:
        return str(value) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        return {str(key): plain_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 keeps its shortest form
    if isinstance(value, np.ndarray | np.generic):
        value = list(value) if isinstance(value, np.ndarray) and value.ndim else value.item()
    if isinstance(value, list | tuple):
        return [plain_value(item, depth + 1) for item in value]
    return None if type(value).__name__ in ("NAType", "NaTType") else value
