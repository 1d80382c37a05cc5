"""The rows of one file, whose format is told from its content."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from ..json_text import JSON_ERRORS, decode_any
from ..text_files import (
    PARQUET,
    ZIP,
    detect_encoding,
    joined,
    read_whole,
    starts_with,
    text_lines,
    unpacked,
)
from .columns import Schema
from .delimited import delimited_rows
from .json_rows import line_rows, value_rows
from .mrqa import Header, is_mrqa, read_header
from .rows import Row


@dataclass(frozen=True)
class _Start:
    """What the first lines show."""

    form: str  # mrqa, lines, document, delimited or binary
    header: Header | None = None


def _is_json(line: str) -> bool:
    try:
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    except JSON_ERRORS:
        return False


class FileRows:
    def __init__(self, path: Path, schema: Schema, encoding: str | None = None) -> None:
        self.path, self._schema, self._encoding = path, schema, encoding

    def lines(self, file: IO[bytes], newline: str | None = None) -> Iterator[str]:
        self._encoding = self._encoding or detect_encoding(self.path)
        return text_lines(self.path, file, self._encoding, newline)

    @property
    def document(self) -> Any:
        """The value of a file that is one piece of JSON."""
        with unpacked(self.path) as file:
            return decode_any(self.path, joined(self.path, self.lines(file)), 1)

    @cached_property
    def start(self) -> _Start:
        with unpacked(self.path) as file:
            if starts_with(file, ZIP, PARQUET):
                return _Start("binary")
            lines = list(islice((line for line in self.lines(file) if line.strip()), 3))
        if not lines or not lines[0].lstrip().startswith(("{", "[")):
            # JSON under a comment or a code fence is refused as such, and not as a table.
            if any(line.startswith(('{"', '[{"')) for line in lines[1:]):
                return _Start("lines")
            return _Start("document" if any(line.strip() in ("{", "[") for line in lines[1:2]) else "delimited")
        header = read_header(lines[0])
        data = lines[bool(header) :]
        if data and not self._schema.named and self._schema.holds == "questions" and is_mrqa(data[0]):
            return _Start("mrqa", header)
        # A broken first line of JSON Lines shows by the whole record that follows it.
        several = len(lines) > 1 and (_is_json(lines[0]) or (lines[0].startswith('{"') and _is_json(lines[1])))
        return _Start("lines" if header or several else "document", header)

    def data_lines(self, lines: Iterator[str]) -> Iterator[tuple[int, str]]:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line and not line.isspace())
        return islice(filled, bool(self.start.header), None)

    def rows(self, quoted: bool = True) -> Iterator[Row]:
        path, schema, form = self.path, self._schema, self.start.form
        with unpacked(path) as file:
            if form == "lines":
                yield from line_rows(path, self.data_lines(self.lines(file)), schema)
            elif form == "document":
                yield from value_rows(str(path), self.document, schema)
            elif form == "delimited":
                yield from delimited_rows(path, self.lines(file, newline=""), schema, quoted)
            elif starts_with(file, ZIP):
                from .workbook import workbook_rows

                yield from workbook_rows(path, file, schema)
            else:
                from .parquet import parquet_rows

                on_disk = isinstance(getattr(file, "raw", None), io.FileIO)
                yield from parquet_rows(path, file if on_disk else read_whole(path, file), schema)
