"""The cells of a workbook's sheets. A cell counts as the text that Excel shows, or is refused where that is not sure.

openpyxl reads the book's other parts. Its reader of sheets holds a row whole and fills in every empty cell, and it
cannot tell a formula with no stored value from a blank.
"""

import warnings
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE, is_date_format
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHEET_MAIN_NS

from ...utils.errors import InputError
from ..text_files import PACKING_RATIO
from .cells import Unreadable, number_text
from .grids import Grid
from .number_formats import shown_date, shown_number

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's own limits
_SMALL_PARTS = 4 << 20  # bytes, that the parts which are read whole may unpack to at any ratio
_AS_TEXT = "Format the column as text, and enter the value again"
_DATA, _ROW, _CELL, _VALUE, _FORMULA, _INLINE, _RUN, _TEXT = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("sheetData", "row", "c", "v", "f", "is", "r", "t")
)
# Excel shows the first two as the computer's region writes dates. It picks the others when it takes 1-2 for a date.
_UNSURE_DATES = tuple(BUILTIN_FORMATS[number] for number in (14, 22, 16, 17))
_USUAL_DATES = (
    "yyyy-mm-dd|m/d/yyyy|mm/dd/yyyy|d/m/yyyy|dd/mm/yyyy|d.m.yyyy|dd.mm.yyyy|mmmm d, yyyy|d mmmm yyyy|mmmm yyyy"
)

_is_date = lru_cache(256)(is_date_format)


class Sheet(NamedTuple):
    title: str
    visible: bool
    part: str


class Book:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        reader = ExcelReader(file, read_only=True, keep_links=False)
        whole = [m for m in reader.archive.infolist() if "worksheets/" not in m.filename]
        if sum(m.file_size for m in whole) > max(_SMALL_PARTS, PACKING_RATIO * sum(m.compress_size for m in whole)):
            raise InputError(f"{path} unpacks to over {PACKING_RATIO} times its size. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            reader.read_manifest()
            reader.read_strings()
            reader.read_workbook()
            apply_stylesheet(reader.archive, reader.wb)
            found = [(sheet, link) for sheet, link in reader.parser.find_sheets() if "chartsheet" not in link.Type]
        self.sheets = [Sheet(sheet.name, sheet.state == "visible", link.target) for sheet, link in found]
        self._archive, self._strings, self._epoch = reader.archive, reader.shared_strings, reader.wb.epoch
        book: Any = reader.wb
        styles = BUILTIN_FORMATS | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
        self._styles = [styles.get(style.numFmtId, "of another region") for style in book._cell_styles]
        # A program that cannot compute formulas stores 0 for each, and asks Excel to compute them.
        self._uncomputed = b'fullCalcOnLoad="1"' in reader.archive.read(reader.parser.workbook_part_name)

    def grid(self, sheet: Sheet) -> Grid:
        """Its rows that hold something, each up to its last value."""
        number = 0
        for count, row in enumerate(self._rows(sheet), 1):
            number = int(float(row.get("r", number + 1)))
            if max(count, number) > _MOST_ROWS:
                raise ValueError(f"it has over {_MOST_ROWS:,} rows")
            cells, column = list[Any](), 0
            for cell in row.iterfind(_CELL):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if len(cell) and (shown := self._shown(cell, column, number)) is not None:
                    cells += [None] * (column - len(cells))
                    cells[column - 1] = shown
            if cells:
                yield f"sheet '{sheet.title}', row {number}", cells

    def _rows(self, sheet: Sheet) -> Iterator[Element]:
        with self._archive.open(sheet.part) as source:
            data, parts = Element(_DATA), 0
            for event, element in iterparse(source, ("start", "end")):
                if event == "start":
                    data = element if element.tag == _DATA else data
                    if (parts := parts + 1) > 8 * _MOST_COLUMNS:
                        raise ValueError(f"a row has over {_MOST_COLUMNS:,} cells")
                elif element.tag == _ROW:
                    yield element
                    data.clear()
                    parts = 0
                elif element.tag == _DATA:
                    return

    def _shown(self, cell: Element, column: int, row: int) -> str | Unreadable | None:
        kind, stored = cell.get("t", "n"), cell.findtext(_VALUE)
        if cell.find(_FORMULA) is not None and (
            stored is None or (not stored and kind != "str") or (stored == "0" and self._uncomputed)
        ):
            return Unreadable(
                f"in {get_column_letter(column)}{row} is a formula with no stored value. Open the workbook in Excel, "
                "and save it"
            )
        if kind == "inlineStr":
            pieces = [*cell.iterfind(f"{_INLINE}/{_TEXT}"), *cell.iterfind(f"{_INLINE}/{_RUN}/{_TEXT}")]
            return _text("".join(piece.text or "" for piece in pieces))
        if not stored:
            return None
        if kind in ("s", "str"):
            return _text(self._strings[int(stored)] if kind == "s" else stored)
        if kind == "e":
            return Unreadable(f"is Excel's error {stored}. {_AS_TEXT}")
        if kind == "b":
            return "TRUE" if int(stored) else "FALSE"
        style = self._styles[int(cell.get("s") or 0)] if self._styles else "General"
        if kind == "d":
            return _date(from_ISO8601(stored), style)
        value = float(stored)
        if abs(value) >= 1e15:
            return Unreadable(f"has more digits than Excel keeps. {_AS_TEXT}")
        if style in ("General", "@"):
            return number_text(value)
        if _is_date(style) and 0 <= value < 2_958_466:  # up to the year 9999
            return _date(from_excel(value, self._epoch), style)
        return shown_number(value, style) or Unreadable(
            f"is the number {number_text(value)}, shown in the format {style}. {_AS_TEXT}", number_text(value)
        )


def _text(value: str) -> str | Unreadable | None:
    if len(value) == _MOST_CHARACTERS:
        return Unreadable(f"was cut at Excel's {_MOST_CHARACTERS:,} characters. Save the data as JSON Lines")
    return unescape(value).replace("\r\n", "\n").encode(errors="replace").decode() or None


def _date(value: Any, style: str) -> str | Unreadable:
    if not isinstance(value, datetime) and hasattr(value, "year"):
        value = datetime(value.year, value.month, value.day)
    if (shown := shown_date(value, style)) and style not in _UNSURE_DATES:
        return shown
    plain = str(value).removesuffix(" 00:00:00")
    usual = [shown_date(value, each) for each in _USUAL_DATES.split("|")] if " " not in plain else []
    if isinstance(value, datetime) and style != _UNSURE_DATES[3]:  # only mmm-yy may have been typed with no day
        usual = usual[:-1]
    return Unreadable(
        f"was turned into the date or time {plain}, and how it was written is lost. {_AS_TEXT}",
        plain,
        tuple(filter(None, [*usual, shown])),
    )
