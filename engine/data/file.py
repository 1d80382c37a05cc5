"""The questions of one data file."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..utils.errors import InputError
from ..utils.progress import log
from .formats.columns import Schema
from .formats.file import FileRows
from .formats.mrqa import Header, mrqa_questions
from .formats.rows import Parsed
from .question import Question
from .store import QuestionStore
from .table import QuestionTable
from .text_files import unpacked


class DataFile(QuestionTable):
    path: Path

    def __init__(
        self, path: Path, schema: Schema, encoding: str | None = None, store: QuestionStore | None = None
    ) -> None:
        super().__init__(schema, store)
        self.path, self._file, self._quoted = path, FileRows(path, schema, encoding), True

    def __str__(self) -> str:
        return str(self.path)

    @property
    def header(self) -> Header:
        return self._file.start.header or Header()

    @property
    def subsets(self) -> list[str | None]:
        """An MRQA file holds one set, so it is parsed only if that is wanted."""
        return [None] if self._file.start.form == "mrqa" else super().subsets

    def parse(self) -> dict[str | None, np.ndarray]:
        self.merges_rows = self._file.start.form != "mrqa"
        try:
            return super().parse()
        except InputError as error:
            if not isinstance(error.__cause__, csv.Error):
                raise
            self._quoted = False
            try:
                index = super().parse()
            except InputError:
                raise error from None
        log.warning("%s does not quote its cells, so its quotation marks are read as text.", self.path)
        return index

    def parsed_rows(self) -> Iterator[tuple[str, Parsed]]:
        """All but a JSON document is read as a stream."""
        if self._file.start.form == "mrqa":
            with unpacked(self.path) as file:
                lines = self._file.data_lines(self._file.lines(file))
                yield from ((place, Parsed(question)) for place, question in mrqa_questions(self.path, lines))
        else:
            yield from self._parse_rows(self._file.rows(self._quoted))


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    """Of a file of the bundled sample."""
    return DataFile(path, Schema(), "utf-8").questions()
