"""Excel's xlsx. A cell counts as the text that Excel shows, or is refused where that is not sure."""

import re
import warnings
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from ...utils.errors import InputError
from ...utils.progress import log
from .cells import Unreadable, number_text
from .columns import Schema, find_columns
from .grids import HEADER_ROWS, Grid, grid_rows, names_of
from .rows import Row

_MOST_ROWS, _MOST_CHARACTERS = 1_048_576, 32_767  # Excel's own limits
_AS_TEXT = "Format the column as text, and enter the value again"


def workbook_rows(path: Path, file: IO[bytes], schema: Schema) -> Iterator[Row]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tables = [sheet for sheet in sheets if _has_header(sheet, schema)]
        if len(tables) > 1:
            titles = f"'{tables[0].title}' and '{tables[1].title}'"
            raise InputError(f"{path} has questions on both the sheets {titles}. Save each as a file of its own.")
        chosen = (tables or sheets)[0]
        if others := [sheet.title for sheet in book.worksheets if sheet is not chosen and _has_table(sheet)]:
            log.warning(
                "%s: only the sheet '%s' is read. '%s' is left out, being hidden or without the same columns.",
                *(path, chosen.title, "', '".join(others)),
            )
        yield from grid_rows(path, _grid(chosen), schema, ragged=True)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its XML parser or a missing part raises
        raise InputError(f"{path} is a damaged workbook ({error}). Save it again from Excel.") from error


def _has_header(sheet: Any, schema: Schema) -> bool:
    try:
        return any(find_columns(names_of(cells), schema) for _, cells in islice(_grid(sheet), 2 * HEADER_ROWS))
    except InputError:  # an ambiguous one
        return True


def _has_table(sheet: Any) -> bool:
    return any(sum(cell is not None for cell in cells) > 1 for _, cells in islice(_grid(sheet), 2 * HEADER_ROWS))


def _grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # some programs record them wrongly
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > _MOST_ROWS:
            raise ValueError(f"it has over {_MOST_ROWS:,} rows")
        yield f"sheet '{sheet.title}', row {number}", list(map(_shown, cells))


def _shown(cell: Any) -> str | Unreadable | None:
    value = cell.value
    if value is None:
        return None
    if cell.data_type == "e":
        return Unreadable(f"is Excel's error {value}. {_AS_TEXT}")
    if isinstance(value, str):
        if len(value) == _MOST_CHARACTERS:
            return Unreadable(f"was cut at Excel's {_MOST_CHARACTERS:,} characters. Save the data as JSON Lines")
        return unescape(value).replace("\r\n", "\n").encode(errors="replace").decode()
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return Unreadable(f"was turned into the date or time {value}. {_AS_TEXT}", str(value).removesuffix(" 00:00:00"))
    style = cell.number_format
    if style in ("General", "@"):
        return number_text(value) if abs(value) < 1e15 else Unreadable(f"has more digits than Excel keeps. {_AS_TEXT}")
    if not (match := re.fullmatch(r"(#,##)?(0+)(?:\.(0+))?(%?)", style)):
        return Unreadable(f"is the number {value}, shown in the format {style}. {_AS_TEXT}", number_text(value))
    grouped, zeros, decimals, percent = match.groups("")
    width = len(zeros) + bool(decimals) + len(decimals)
    number = Decimal(f"{value:.15g}").scaleb(2 * bool(percent))  # Excel rounds the digits that it shows, half up
    with localcontext(rounding=ROUND_HALF_UP):
        digits = format(abs(number), f"0{width}{',' * bool(grouped)}.{len(decimals)}f")
    return "-" * (number < 0 and bool(digits.strip("0.,"))) + digits + percent
