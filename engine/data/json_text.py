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


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers let the last of two values win."""
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise InputError(f"the key '{key}' stands twice in one object, with different values. Remove one.")
    return found


# 1.50 stays as it was written. Python writes a table's blank cell as NaN.
_ANY = json.JSONDecoder(
    parse_float=str, parse_constant=lambda name: None if name == "NaN" else name, object_pairs_hook=_unique_keys
)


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
        return _ANY.decode(text)
    except InputError as error:
        raise InputError(f"{path}, in the JSON that starts at line {line}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{broken(path, text, line, error)} Fix that, or write the file again.") from error


def broken(path: Path, text: str, line: int, error: Exception) -> str:
    """Where and how `text` breaks. The slower parser says more, where it is as strict."""
    try:
        if not isinstance(error, RecursionError):
            json.loads(text.rstrip(), parse_constant=str)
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
