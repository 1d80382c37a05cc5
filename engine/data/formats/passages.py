"""A context that is a list of passages, as a retriever gives it."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from ...utils.errors import InputError
from ..query import Passage
from .answer_lists import LONGEST_LITERAL, read_strings
from .cells import cell_text

_BETWEEN_PASSAGES, _AFTER_TITLE = "\n\n", "\n"
_SHAPE = 'Give a list of strings, or of objects such as {"id": "7", "title": "Paris", "text": "..."}.'
_TEXT_KEYS = ("text", "paragraph_text", "passage_text", "page_content", "content", "contents", "sentences")
_LIST_START = re.compile(r"""\s*+\[\s*+(?:["'{]|\[\s*+["']|\]\s*+$)""")


def starts_as_list(cell: str) -> bool:
    return bool(_LIST_START.match(cell))


def read_spelled_list(cell: str) -> object:
    """As JSON, Python or numpy print a list."""
    if (strings := read_strings(cell.strip())) is not None:
        return strings
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False, parse_float=str)
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        if len(cell) < LONGEST_LITERAL:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(cell.strip())
    raise InputError("the context looks like a list of passages, but cannot be read as one. Write it as a JSON list.")


def join_passages(given: object, most: int | None = None) -> tuple[str, tuple[Passage, ...]]:
    """All passages as one context, and the places in it of the first `most`. An error lacks its place."""
    items = _items(given)
    pieces: list[str] = []
    passages, end = [], 0
    for index, item in enumerate(items):
        identifier, title, text = _fields(item, index)
        if not text.strip():
            passages.append(Passage(identifier, end, end, end))
            continue
        gap, heading = _BETWEEN_PASSAGES * bool(pieces), title and title + _AFTER_TITLE
        pieces += gap, heading, text
        start = end + len(gap)
        end = start + len(heading) + len(text)
        passages.append(Passage(identifier, start, start + len(heading), end))
    return "".join(pieces), tuple(passages[:most])


def count_blank(passages: tuple[Passage, ...]) -> int:
    return sum(passage.start == passage.end for passage in passages)


def _items(given: Any) -> list[Any]:
    texts = next((given[key] for key in _TEXT_KEYS if key in given), None) if isinstance(given, dict) else None
    if isinstance(texts, list):  # the Hub stores objects by key
        columns = {key: held for key, held in given.items() if isinstance(held, list) and len(held) == len(texts)}
        given = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not isinstance(given, list | tuple):
        raise InputError(f"the context is a {type(given).__name__}, and neither text nor a list. {_SHAPE}")
    if not given:
        raise InputError('the list of passages is empty. Where the retriever found nothing, give [""].')
    return list(given)


def _fields(item: object, index: int) -> tuple[str | int, str, str]:
    """A passage's id, title and text."""
    match item:
        case [str(title), [*sentences]]:  # HotpotQA's
            item = {"title": title, "sentences": sentences}
        case [*_]:
            raise InputError(f"passage {index} is itself a list. {_SHAPE}")
    fields: dict[Any, Any] = item if isinstance(item, dict) else {"text": item}
    keys = {str(key).strip().lower(): value for key, value in fields.items()}
    if (held := next((key for key in _TEXT_KEYS if key in keys), None)) is None:
        raise InputError(f'passage {index} has no "text" key, only {", ".join(list(keys)[:10]) or "none"}. {_SHAPE}')
    if held == "sentences" and isinstance(keys[held], list):
        keys[held] = " ".join((cell_text(part, f"text of passage {index}") or "").strip() for part in keys[held])
    identifier, heading, text = (cell_text(keys.get(key), f"{key} of passage {index}") for key in ("id", "title", held))
    given_id = keys["id"] if type(keys.get("id")) is int and abs(keys["id"]) < 1 << 63 else identifier
    return index if given_id in (None, "") else given_id, (heading or "").strip(), text or ""
