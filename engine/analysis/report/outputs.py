"""A report and its tables replace only earlier ones, of this release or of another."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from ...utils.errors import InputError, flag

_START = 1 << 16  # bytes
_REPORT = re.compile(r"\s*<!doctype html>.{0,2000}<title>qaeval report</title>", re.DOTALL)
_HEADERS = {".md": (r"\| (.*)", " | "), ".tex": (r"\\begin\{tabular\}\{[lr]+\}\s+\\toprule\s+(.*)", " & ")}
_KEPT_COLUMNS = 3  # a table's first columns of text have had the same names in every release


def require_report_place(out: Path, tables: Path | None, inputs: Sequence[Path]) -> None:
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{flag('out', out)} is not an HTML file. Give a name such as report.html.")
    if tables and tables.exists() and not tables.is_dir():
        raise InputError(f"{flag('tables', tables)} is a file. Give a folder.")
    if (start := _start(out, "out", inputs)) and not _REPORT.match(start):
        raise InputError(f"{flag('out', out)} is no report of qaeval's, and would be replaced. Give another name.")


def require_table_place(path: Path, text: str, text_columns: int, inputs: Sequence[Path]) -> None:
    """`text` is what `path` is to hold."""
    start, count = _start(path, "tables", inputs), min(text_columns, _KEPT_COLUMNS)
    if path.is_dir() or (start and _header(start, path.suffix)[:count] != _header(text, path.suffix)[:count]):
        raise InputError(f"{path} is no table of qaeval's, and would be replaced. Give another {flag('tables')}.")


def _start(path: Path, option: str, inputs: Sequence[Path]) -> str:
    if not path.is_file():
        return ""
    if any(path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input, and would be replaced. Give another {flag(option)}.")
    with path.open("rb") as file:
        return file.read(_START).decode(errors="replace")


def _header(text: str, suffix: str) -> list[str]:
    """Its names with only their letters and digits, as a file's name has them."""
    if suffix == ".csv":
        names = next(csv.reader(text[:_START].splitlines()[:1]))
    else:
        line, separator = _HEADERS[suffix]
        names = found[1].split(separator) if (found := re.match(line, text)) else []
    return [re.sub(r"\W+", "", name.lower()) for name in names]
