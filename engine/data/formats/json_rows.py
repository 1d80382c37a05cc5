"""Rows from JSON of any usual nesting: SQuAD's, a list of objects, one object a line, or pandas' columns."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ..json_text import decode_any
from .columns import Schema, find_columns, is_plural_context, may_hold, no_columns, plain_name
from .rows import Row

_LISTS = ("data", "paragraphs", "qas", "rows", "records", "examples", "items", "questions", "predictions")
_DEEPEST = 8


def line_rows(path: Path, lines: Iterable[tuple[int, str]], schema: Schema) -> Iterator[Row]:
    for number, line in lines:
        yield from _rows(path, decode_any(path, line, number), f"line {number} ", {}, schema, 0)


def value_rows(label: str, value: Any, schema: Schema) -> Iterator[Row]:
    """From Python's lists and dicts, in any of the shapes that a JSON document may have."""
    return _rows(label, value, "", {}, schema, 0)


def _rows(path: Path | str, value: Any, place: str, outer: dict[str, Any], schema: Schema, depth: int) -> Iterator[Row]:
    """`outer` is the object that holds the list which `value` is in. It may have the context."""
    here = place.strip().replace(" .", " ").removeprefix(".") or "line 1"
    if depth > _DEEPEST or not isinstance(value, list | dict):
        raise InputError(f"{path}, {here}: {schema.shape}")
    if isinstance(value, list):
        for number, item in enumerate(value):
            yield from _rows(path, item, f"{place}[{number}]", outer, schema, depth + 1)
        return
    if lists := _question_lists(value, schema):
        key, *others = [key for key in lists if value[key]] or lists
        if others:
            raise InputError(
                f"{path}, {here}: both the lists '{key}' and '{others[0]}' hold rows. Join them, or save each as a "
                "file of its own."
            )
        title = {"title": outer["title"]} if "title" in outer else {}  # SQuAD's article, for slices
        yield from _rows(path, value[key], f"{place}.{key}", title | value, schema, depth + 1)
        return
    if depth == 0 and not _is_keyed(value, schema) and (records := _from_columns(value, schema)) is not None:
        yield from _rows(path, records, place, {}, schema, depth + 1)
        return
    try:
        columns = find_columns(tuple(value), schema)
        if columns is None:  # only the context may be inherited: a passage's id is not its questions'
            value = {k: v for k, v in outer.items() if _is_inherited(k, v)} | value
            columns = find_columns(tuple(value), schema)
        if columns is None:
            raise InputError(no_columns(list(value), schema, _nested_keys(value, outer, schema)))
    except InputError as error:
        raise InputError(f"{path}, {here}: {error.quoted}") from error
    yield Row(here, columns, list(value.values()), squad="paragraphs[" in place.lower())


def _is_inherited(key: str, value: object) -> bool:
    if isinstance(value, list):
        return is_plural_context(key) or plain_name(key) == "context"
    return isinstance(value, str) and plain_name(key) != "id"


def _asks(value: dict[str, Any], schema: Schema) -> bool:
    return any(isinstance(item, str) and may_hold("question", key, schema) for key, item in value.items())


def _holds_questions(held: object, schema: Schema, depth: int = 0) -> bool:
    if depth > _DEEPEST or not isinstance(held, list | dict):
        return False
    if isinstance(held, dict) and _asks(held, schema):
        return True
    return any(
        _holds_questions(item, schema, depth + 1) for item in (held.values() if isinstance(held, dict) else held)
    )


def _is_keyed(value: dict[str, Any], schema: Schema) -> bool:
    """Whether each key stands for a question or a passage, and so for no column."""
    return all(isinstance(held, dict) and _holds_questions(held, schema) for held in value.values())


def _question_lists(value: dict[str, Any], schema: Schema) -> list[str]:
    """The keys of lists of rows. A question's own lists, such as its passages or its steps, are none."""
    lists = [
        key for key, held in value.items() if isinstance(held, list) and all(isinstance(i, dict) for i in held[:1])
    ]
    usual = [key for key in lists if plain_name(key) in _LISTS]
    if _asks(value, schema):
        lists = usual = [key for key in usual if _holds_questions(value[key], schema)]
    if not lists:
        return []
    try:
        if find_columns(tuple(key for key, item in value.items() if isinstance(item, str)), schema):
            return []
    except InputError:  # an ambiguous question, which is named where it is read
        return []
    by_column = any(
        isinstance(value[key], list) and key not in lists and may_hold("question", key, schema) for key in value
    )
    return [] if by_column else [key for key in lists if _holds_questions(value[key], schema)] or usual


def _nested_keys(value: dict[str, Any], outer: dict[str, Any], schema: Schema) -> list[str]:
    """Those of objects in which a row that lacks its question or its context seems to have it."""
    if not _asks(value, schema):
        return [key for key, held in value.items() if _holds_questions(held, schema)]
    return [
        key
        for key, held in outer.items()
        if isinstance(held, dict) or (isinstance(held, list) and may_hold("context", key, schema))
    ]


def _from_columns(value: dict[str, Any], schema: Schema) -> list[dict[str, Any]] | None:
    """The rows of a table that is stored by column, or as pandas' `split`."""
    match value:
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(r, list) and len(r) == len(names) for r in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    shapes = {len(c) if isinstance(c, list) else tuple(c) if isinstance(c, dict) else None for c in value.values()}
    if len(shapes) != 1 or None in shapes or len(value) < 2:
        return None
    columns = [column.values() if isinstance(column, dict) else column for column in value.values()]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
