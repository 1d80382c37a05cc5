"""The questions of a list or table that a Python program holds."""

from collections.abc import Iterator
from typing import Any

from .formats.columns import Schema
from .formats.memory import memory_rows
from .formats.rows import Parsed
from .store import QuestionStore
from .table import QuestionTable

IN_MEMORY_SET = "data"


class InMemoryTable(QuestionTable):
    def __init__(self, data: Any, schema: Schema, store: QuestionStore | None = None) -> None:
        super().__init__(schema, store)
        self._data = data

    def __str__(self) -> str:
        return f"The {type(self._data).__name__}"

    def parsed_rows(self) -> Iterator[tuple[str, Parsed]]:
        return self._parse_rows(memory_rows(self._data, self.schema, str(self)))
