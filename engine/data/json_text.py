"""Decodes JSON, with errors that name the line."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..utils.errors import InputError
from .text_files import read_text

T = TypeVar("T")

VALUE_LIMIT = 4_000_000  # commas and brackets in one text. Each value takes far more memory than its characters.
JSON_ERRORS = (msgspec.DecodeError, RecursionError)

_ANY = msgspec.json.Decoder(float_hook=str)  # 1.50 stays as it was written
# The first group takes all up to the next bare NaN or Infinity, with any strings on the way.
_NOT_FINITE = re.compile(r'((?:"(?:[^"\\]|\\.)*+"?|(?!NaN|-?Infinity)[^"])++)|(NaN)|-?Infinity')


def read_json(path: Path, kind: type[T], shape: str) -> T:
    """A whole file as `kind`. `shape` tells the user what that is."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}. {shape}") from error
    except JSON_ERRORS as error:
        raise InputError(f"{broken(path, text, 1, error)} {shape}") from error


def decode_any(path: Path, text: str, line: int) -> Any:
    """`text` starts at `line` of the file."""
    if len(text) > VALUE_LIMIT and sum(map(text.count, ",[{")) > VALUE_LIMIT:
        raise InputError(
            f"{path}, line {line}: over {VALUE_LIMIT:,} values in one piece of JSON. Save it as JSON Lines."
        )
    try:
        try:
            return _ANY.decode(text)
        except msgspec.DecodeError:  # Python writes a table's blank cell as NaN, which is not JSON
            repaired = _NOT_FINITE.sub(lambda m: m[1] or ("null" if m[2] else f'"{m[0]}"'), text, 2 * VALUE_LIMIT)
            return _ANY.decode(repaired)
    except JSON_ERRORS as error:
        raise InputError(f"{broken(path, text, line, error)} Fix that, or write the file again.") from error


def broken(path: Path, text: str, line: int, error: Exception) -> str:
    """Where and how `text` breaks. The slower parser says more, where it is as strict."""
    try:
        if not isinstance(error, RecursionError):
            json.loads(text.rstrip())
            if offset := re.search(r"\(byte (\d+)\)", str(error)):
                line += text.encode().count(b"\n", 0, int(offset[1]))
            return f"{path}, line {line}: {error}."
    except json.JSONDecodeError as found:
        return f"{path}, line {line + found.lineno - 1}: not valid JSON ({found.msg}, column {found.colno})."
    except ValueError:  # a number with too many digits
        return f"{path}, line {line}: {error}."
    except RecursionError:
        pass
    return f"{path}, line {line}: nested too deeply."
