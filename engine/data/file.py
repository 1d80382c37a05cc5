"""One data file, whose format is told from its content."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from ..utils.errors import InputError
from ..utils.progress import log
from .formats.columns import Named
from .formats.delimited import delimited_rows
from .formats.json_rows import document_rows, line_rows
from .formats.mrqa import Header, is_mrqa, mrqa_questions, read_header
from .formats.rows import Parsed, Row
from .json_text import JSON_ERRORS
from .question import Question
from .store import QuestionStore
from .table import QuestionTable
from .text_files import PARQUET, ZIP, joined, read_whole, starts_with, text_lines, unpacked


@dataclass(frozen=True)
class _Start:
    """What the first lines show."""

    form: str  # mrqa, lines, document, delimited or binary
    header: Header | None = None


class DataFile(QuestionTable):
    path: Path

    def __init__(self, path: Path, named: Named = (), store: QuestionStore | None = None) -> None:
        super().__init__(store)
        self.path, self.named, self._quoted = path, named, True

    def __str__(self) -> str:
        return str(self.path)

    @property
    def header(self) -> Header:
        return self._start.header or Header()

    @property
    def subsets(self) -> list[str | None]:
        """An MRQA file holds one set, so it is parsed only if that is wanted."""
        return [None] if self._start.form == "mrqa" else super().subsets

    def parse(self) -> dict[str | None, np.ndarray]:
        self.merges_rows = self._start.form != "mrqa"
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
        if self._start.form == "mrqa":
            with unpacked(self.path) as file:
                lines = self._data_lines(text_lines(self.path, file))
                yield from ((place, Parsed(question)) for place, question in mrqa_questions(self.path, lines))
        else:
            yield from self._parse_rows(self._rows())

    @cached_property
    def _start(self) -> _Start:
        with unpacked(self.path) as file:
            if starts_with(file, ZIP, PARQUET):
                return _Start("binary")
            lines = list(islice((line for line in text_lines(self.path, file) if line.strip()), 3))
        if not lines or not lines[0].lstrip().startswith(("{", "[")):
            # JSON under a comment or a code fence is refused as such, and not as a table.
            if any(line.startswith('{"') for line in lines[1:]):
                return _Start("lines")
            return _Start("document" if any(line.strip() in ("{", "[") for line in lines[1:2]) else "delimited")
        header = read_header(lines[0])
        data = lines[bool(header) :]
        if data and not self.named and is_mrqa(data[0]):
            return _Start("mrqa", header)
        # A broken first line of JSON Lines shows by the whole record that follows it.
        several = len(lines) > 1 and (_is_json(lines[0]) or (lines[0].startswith('{"') and _is_json(lines[1])))
        return _Start("lines" if header or several else "document", header)

    def _data_lines(self, lines: Iterator[str]) -> Iterator[tuple[int, str]]:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line and not line.isspace())
        return islice(filled, bool(self._start.header), None)

    def _rows(self) -> Iterator[Row]:
        path, named, form = self.path, self.named, self._start.form
        with unpacked(path) as file:
            if form == "lines":
                yield from line_rows(path, self._data_lines(text_lines(path, file)), named)
            elif form == "document":
                yield from document_rows(path, joined(path, text_lines(path, file)), named)
            elif form == "delimited":
                yield from delimited_rows(path, text_lines(path, file), named, self._quoted)
            elif starts_with(file, ZIP):
                from .formats.workbook import workbook_rows

                yield from workbook_rows(path, file, named)
            else:
                from .formats.parquet import parquet_rows

                on_disk = isinstance(getattr(file, "raw", None), io.FileIO)
                yield from parquet_rows(path, file if on_disk else read_whole(path, file), named)


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    return DataFile(path).questions()


def _is_json(line: str) -> bool:
    try:
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    except JSON_ERRORS:
        return False
