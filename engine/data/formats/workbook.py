"""Excel's xlsx: the rows of the one sheet that has the columns."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from ...utils.errors import InputError
from ...utils.progress import log
from .columns import Schema, find_columns, may_hold
from .grids import HEADER_ROWS, grid_rows, names_of
from .rows import Row
from .sheets import Book

_Head = list[tuple[str, ...]]  # the texts in a sheet's first rows


def workbook_rows(path: Path, file: IO[bytes], schema: Schema) -> Iterator[Row]:
    try:
        book = Book(path, file)
        heads = {
            sheet: [names_of(cells) for _, cells in islice(book.grid(sheet), HEADER_ROWS)] for sheet in book.sheets
        }
        visible = [sheet for sheet in book.sheets if sheet.visible]
        chosen = next((sheet for sheet in visible if _has_header(heads[sheet], schema)), visible[0])
        others = [sheet for sheet in book.sheets if sheet != chosen]
        for sheet in others:
            if sheet.visible and (_has_header(heads[sheet], schema) or _nearly_has_header(heads[sheet], schema)):
                titles = f"'{chosen.title}' and '{sheet.title}'"
                raise InputError(f"{path} has questions on both the sheets {titles}. Save each as a file of its own.")
        if tables := [sheet.title for sheet in others if any(sum(map(bool, names)) > 1 for names in heads[sheet])]:
            log.warning(
                "%s: only the sheet '%s' is read. '%s' is left out, being hidden or without the same columns.",
                *(path, chosen.title, "', '".join(tables)),
            )
        yield from grid_rows(path, book.grid(chosen), schema, ragged=True)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its XML parser or a missing part raises
        raise InputError(f"{path} is a damaged workbook ({error}). Save it again from Excel.") from error


def _has_header(head: _Head, schema: Schema) -> bool:
    try:
        return any(find_columns(names, schema) for names in head)
    except InputError:  # an ambiguous one
        return True


def _nearly_has_header(head: _Head, schema: Schema) -> bool:
    """Whether a row names all but one of a question, its context and its answer, among at least three columns."""
    return any(
        sum(any(may_hold(role, name, schema) for name in names if name) for role in ("question", "context", "answer"))
        > 1
        for names in head
        if sum(map(bool, names)) > 2
    )
