"""Data that a Python program holds: a list of dicts, or a table of pandas, Polars, pyarrow or `datasets`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .formats.columns import Named, find_columns, no_columns
from .formats.json_rows import value_rows
from .formats.rows import Parsed, Row
from .store import QuestionStore
from .table import QuestionTable

IN_MEMORY_SET = "data"


class InMemoryTable(QuestionTable):
    """None of those libraries is imported unless the data is theirs."""

    def __init__(self, data: Any, named: Named = (), store: QuestionStore | None = None) -> None:
        super().__init__(store)
        self._data, self._named = data, named

    def __str__(self) -> str:
        return f"The {type(self._data).__name__}"

    def parsed_rows(self) -> Iterator[tuple[str, Parsed]]:
        for place, parsed in self._parse_rows(self._rows()):
            question = parsed.question
            try:
                "".join((question.id, question.text, question.context, *question.answers)).encode()
            except UnicodeEncodeError as error:
                raise InputError(f"{self}, {place} holds half a surrogate pair. Decode its source as UTF-8.") from error
            yield place, parsed

    def _rows(self) -> Iterator[Row]:
        data = self._data
        if isinstance(data, Mapping) and any(hasattr(part, "with_format") for part in data.values()):
            raise InputError(
                f"{self} holds the splits {', '.join(map(str, data))}. Give one, as in data['validation']."
            )
        if isinstance(data, Mapping | list | tuple):
            yield from value_rows(str(self), _plain(data), self._named)
            return
        names, column = self._columns()
        try:
            if not (columns := find_columns(names, self._named)):
                raise InputError(no_columns(names, self._named))
        except InputError as error:
            raise InputError(f"{self}: {error}") from error
        for number, cells in enumerate(zip(*map(column, columns.used), strict=True)):
            values = dict(zip(columns.used, map(_plain, cells), strict=True))
            yield Row(f"row {number}", columns, list(map(values.get, range(columns.used[-1] + 1))))

    def _columns(self) -> tuple[tuple[str, ...], Callable[[int], Iterable[Any]]]:
        """Their names, and each one's cells by its position. Only those that are needed are converted."""
        data = self._data
        if hasattr(data, "iloc") and hasattr(data, "columns"):  # pandas, whose columns may mix types as Arrow's may not
            index = [name for name in data.index.names if name is not None and name not in data.columns]
            frame = data.reset_index(index) if index else data
            return tuple(map(str, frame.columns)), lambda position: frame.iloc[:, position].array
        import pyarrow

        try:  # a Dataset's own Arrow table ignores its selection and order
            table = pyarrow.table(data.with_format("arrow")[:] if hasattr(data, "with_format") else data)
        except (TypeError, ValueError, NotImplementedError, pyarrow.ArrowException) as error:
            raise InputError(
                f"{self} is not data that qaeval reads. Give a path, a list of dicts, or a table of pandas, Polars, "
                "pyarrow or datasets."
            ) from error
        return tuple(table.column_names), lambda position: (cell.as_py() for cell in table.column(position))


def _plain(value: Any, depth: int = 0) -> Any:
    """As JSON would hold it. Deeper than any data's shape, a value is left as it is."""
    if isinstance(value, str) or depth > 12:
        return str(value) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 keeps its shortest form
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return None if type(value).__name__ in ("NAType", "NaTType") else value
