"""CSV and TSV. The separator is the one that makes a header of one of the first lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ..text_files import LINE_LIMIT
from .columns import Schema, find_columns
from .grids import HEADER_ROWS, Grid, grid_rows, names_of
from .rows import Row

_SEPARATORS = "\t;|,"
_MOST_COLUMNS = 16384
# The report's page saves tables that have to come back exactly, with their line ends. It puts an apostrophe before
# what a spreadsheet would run as a formula, and before a text that itself starts in that way.
_SAVED_BY_REPORT = re.compile(r'"?(?:sub)?set"?[,;\t]"?id"?[,;\t]')
_FORMULA_GUARD = re.compile(r"^'(?='*\s*[=+@-])")


def delimited_rows(path: Path, lines: Iterator[str], schema: Schema, quoted: bool = True) -> Iterator[Row]:
    """`quoted` false reads a TSV whose quotation marks are all text."""
    head = list(islice(lines, 2 * HEADER_ROWS))
    if any(len(line) > LINE_LIMIT for line in head):
        raise InputError(f"{path} has a line of over {LINE_LIMIT >> 20} MiB. Give each question a line of its own.")
    separator, header = _find_header(head, schema)
    padded = separator != "\t" and f"{separator} " in header
    quoting: Any = csv.QUOTE_MINIMAL if quoted or separator != "\t" else csv.QUOTE_NONE
    csv.field_size_limit(max(csv.field_size_limit(), LINE_LIMIT))
    exact = schema.holds == "labels" or bool(_SAVED_BY_REPORT.match(header))
    lines = chain(head, lines) if exact else (line.rstrip("\r\n") + "\n" for line in chain(head, lines))
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True)

    def grid() -> Grid:
        line = 1
        try:
            for cells in reader:
                if (
                    reader.line_num > line
                    and not exact
                    and _could_be_rows(separator.join(cells), separator, len(cells))
                ):
                    raise InputError(
                        f'{path}, line {line}: a cell that starts with " goes on to line {reader.line_num}, though '
                        "each of these lines looks like a row. If the mark is text, put its cell in quotes and double "
                        "the mark. If they are one row, save the data as xlsx or JSON Lines."
                    )
                cells = [_FORMULA_GUARD.sub("", cell) for cell in cells] if exact else cells
                yield f"line {line}", [cell.strip() for cell in cells] if padded else cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f'{path}, line {line}: {error}. A cell that starts with " must end with it, and double any inside.'
            ) from error

    return grid_rows(path, grid(), schema, ragged=False)


def _could_be_rows(text: str, separator: str, width: int) -> bool:
    """Whether each line of one parsed row has a row's separators. A comma in prose has a space after it."""
    marks = re.compile(re.escape(separator) + "(?! )" * (separator != "\t"))
    return all(len(marks.findall(line)) == width - 1 for line in text.split("\n") if line)


def _find_header(head: Iterable[str], schema: Schema) -> tuple[str, str]:
    """Its separator and line. With no header, the first separator that every line has."""
    filled = [line for line in head if line.strip()]
    for line in filled:
        for separator in _SEPARATORS:
            try:
                if find_columns(names_of(line.split(separator, _MOST_COLUMNS)), schema):
                    return separator, line
            except InputError:  # a header, if an ambiguous one
                return separator, line
    return next((s for s in _SEPARATORS if all(s in line for line in filled[:3])), ","), ""
