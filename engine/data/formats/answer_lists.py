"""Several answers that are spelled out in one cell."""

import ast
import json
import re
import warnings
from contextlib import suppress

from ...utils.errors import InputError

# How JSON, Python and numpy print a list of strings, and how pandas prints the Hub's `answers` into a cell.
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_LIST = re.compile(rf"\[[\s,]*+(?:(?:{_STRING})[\s,]*+)*+\]", re.DOTALL)
_NUMBERS = re.compile(r"\[\s*+(?:(?:-?[\d.]++|True|False)(?:\s*+,\s*+|\s++|(?=\])))++\]")
_TEXTS = re.compile(rf"""["']text["']:\s*(?:array\()?({_LIST.pattern}|{_STRING})""", re.DOTALL)
_BRACKETED = re.compile(r"(?:c|list|array|np\.array)?[\[({].*[\])}]", re.DOTALL)
_BLANKS = ("nan", "NaN", "None", "null")
LONGEST_LITERAL = 1 << 20  # Python's parser needs far more memory than its input


def read_list(cell: str, plural: bool) -> object:
    """The list that `cell` spells out, or else the cell. In a `plural` column, bare numbers and bars count too."""
    cell = cell.strip()
    if cell.startswith(("{", "[{")) and (found := _TEXTS.findall(cell)):
        return {"text": [text for listed in found for text in _strings(listed)]}
    if (strings := read_strings(cell)) is not None:
        return strings
    if plural and _NUMBERS.fullmatch(cell):
        return [number.removesuffix(".") for number in cell[1:-1].replace(",", " ").split()]
    if _BRACKETED.fullmatch(cell) and len(cell) < LONGEST_LITERAL and (plural or re.search(_STRING, cell)):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            return _items(ast.parse(cell, mode="eval").body, cell)
    return [part.strip() for part in cell.split("|")] if plural and "|" in cell else cell


def read_strings(cell: str) -> list[str] | None:
    """None unless `cell` is a list of nothing but quoted strings."""
    return _strings(cell) if _LIST.fullmatch(cell) else None


def loose_items(cell: str, plural: bool) -> list[str] | None:
    """The answers that a cell holds if it is a list after all, in no form that `read_list` is sure of."""
    cell = cell.strip()
    if _BRACKETED.fullmatch(cell):
        inner = cell[re.search(r"[\[({]", cell).end() : -1]  # type: ignore[union-attr]
        quoted = inner.startswith(tuple("'\"“‘"))
        if _NUMBERS.fullmatch(cell) and len(numbers := inner.replace(",", " ").split()) > 1:
            return numbers
        if quoted or (re.search("[,;]", inner) and (plural or not cell.startswith("("))):  # (1, 2) may be a point
            return [item.strip().strip("'\"“”‘’") for item in re.split("[,;]", inner)]
    return [item.strip() for item in re.split(r"[\n;]", cell)] if plural and re.search(r"[\n;]", cell) else None


def _items(node: ast.expr, source: str) -> list[str]:
    """Of a list, tuple or set, or of numpy's array around one. Nothing is evaluated."""
    if isinstance(node, ast.Call) and node.args and ast.unparse(node.func) in ("array", "np.array"):
        node = node.args[0]
    if not isinstance(node, ast.List | ast.Tuple | ast.Set):
        raise ValueError("no list")
    encoded, items = source.encode(), []
    for item in node.elts:
        if isinstance(item, ast.Call) and len(item.args) == 1 and ast.unparse(item.func).startswith("np."):
            item = item.args[0]
        on_one_line = item.end_lineno == 1
        written = encoded[item.col_offset : item.end_col_offset].decode() if on_one_line else ast.unparse(item)
        if isinstance(item, ast.Constant) and isinstance(item.value, str):
            items += _strings(written)
        elif re.fullmatch(r"-?[\d.]+|True|False|true|false", written):
            items.append(written)
        elif written not in _BLANKS:
            raise ValueError("no literal")
    return items


def _strings(listed: str) -> list[str]:
    def value(quoted: str) -> str:
        try:
            return json.loads(quoted, strict=False).encode().decode()
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(quoted.replace("\n", r"\n")).encode().decode()

    try:
        return [value(quoted) for quoted in re.findall(_STRING, listed, re.DOTALL)]
    except (SyntaxError, ValueError) as error:
        raise InputError("a list has a broken escape. Write it as a JSON list.") from error
