"""CSV and TSV. The separator is the one that makes a header of one of the first lines."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ..text_files import LINE_LIMIT
from .columns import Named, find_columns
from .grids import HEADER_ROWS, Grid, grid_rows, names_of
from .rows import Row

_SEPARATORS = "\t;|,"
_MOST_COLUMNS = 16384


def delimited_rows(path: Path, lines: Iterator[str], named: Named, quoted: bool = True) -> Iterator[Row]:
    """`quoted` false reads a TSV whose quotation marks are all text."""
    head = list(islice(lines, 2 * HEADER_ROWS))
    if any(len(line) > LINE_LIMIT for line in head):
        raise InputError(f"{path} has a line of over {LINE_LIMIT >> 20} MiB. Give each question a line of its own.")
    separator, header = _find_header(head, named)
    padded = separator != "\t" and f"{separator} " in header
    quoting: Any = csv.QUOTE_MINIMAL if quoted or separator != "\t" else csv.QUOTE_NONE
    csv.field_size_limit(max(csv.field_size_limit(), LINE_LIMIT))
    reader = csv.reader(chain(head, lines), delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True)

    def grid() -> Grid:
        line = 1
        try:
            for cells in reader:
                yield f"line {line}", [cell.strip() for cell in cells] if padded else cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f'{path}, line {line}: {error}. A cell that starts with " must end with it, and double any inside.'
            ) from error

    return grid_rows(path, grid(), named, ragged=False)


def _find_header(head: Iterable[str], named: Named) -> tuple[str, str]:
    """Its separator and line. With no header, the first separator that every line has."""
    filled = [line for line in head if line.strip()]
    for line in filled:
        for separator in _SEPARATORS:
            try:
                if find_columns(names_of(line.split(separator, _MOST_COLUMNS)), named):
                    return separator, line
            except InputError:  # a header, if an ambiguous one
                return separator, line
    return next((s for s in _SEPARATORS if all(s in line for line in filled[:3])), ","), ""
