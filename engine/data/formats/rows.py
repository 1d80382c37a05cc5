"""One row of any format as a question."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ...utils.errors import InputError
from ...utils.progress import log
from ..question import Question, stable_id
from .answer_lists import looks_like_list, read_list
from .columns import Columns

UNANSWERABLE = "is unanswerable, as in SQuAD 2.0, but these readers always answer. Remove such questions."

_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Unreadable:
    """A cell that is an error only if it is needed."""

    reason: str


class Row(NamedTuple):
    place: str
    columns: Columns
    values: Sequence[Any]
    tabular: bool = False  # its cells hold only text, so a list has to be spelled out in one


class Parsed(NamedTuple):
    question: Question
    subset: str | None = None
    unanswered: bool = False  # it has the Hub's form of an answer, with none in it
    list_like: bool = False  # a cell that looks like a list is taken as one answer


def parse_row(row: Row) -> Parsed:
    """An error lacks its place."""
    cells = {role: row.values[position] for role, position in row.columns.single.items()}
    question, context, identifier, subset = (
        cell_text(cells.get(role), role) for role in ("question", "context", "id", "set")
    )
    for role, text in (("question", question), ("context", context)):
        if text is None or (row.tabular and not text.strip()):
            raise InputError(f"the {role} is empty. Fill it in on every row, with no merged cells.")
    assert question is not None and context is not None
    identifier = (identifier or "").strip() or stable_id(question, context)
    if str(cells.get("impossible")).strip().lower() in ("true", "1", "yes"):
        raise InputError(f"question {identifier} {UNANSWERABLE}")
    given = [row.values[position] for position in row.columns.answers]
    if row.tabular or row.columns.plural:  # JSON and Parquet that were made from a CSV keep its cells
        given = [read_list(cell, row.columns.plural) if isinstance(cell, str) else cell for cell in given]
    list_like = any(isinstance(cell, str) and looks_like_list(cell, row.columns.plural) for cell in given)
    golds = [gold for cell in given for gold in _golds(cell, cells.get("start") if len(given) == 1 else None)]
    spans = [(start, start + len(text)) for text, start in golds if start is not None] + _detected(
        cells.get("detected")
    )
    answers = tuple(text for text, _ in golds if text.strip())
    unanswered = not answers and any(isinstance(cell, dict) for cell in given)
    return Parsed(
        Question(identifier, question, context, answers, tuple(spans)), subset and subset.strip(), unanswered, list_like
    )


def cell_text(value: object, role: str) -> str | None:
    if isinstance(value, Unreadable):
        raise InputError(f"the {role} {value.reason}.")
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise InputError(f"the {role} holds half a surrogate pair. Write its source again as UTF-8.")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):  # as older Parquet writers store text
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"the {role} is not UTF-8 text. Write it as a string.") from error
    if isinstance(value, int | float):
        return None if value != value else number_text(value)  # NaN is blank
    raise InputError(f"the {role} is a {type(value).__name__}, not text. Write it as one string.")


def number_text(value: float) -> str:
    """As people write it: 0.00001, and not 1e-05."""
    if isinstance(value, int):
        return str(value)
    return format(Decimal(f"{value:.15g}"), "f") if 1e-12 < abs(value) < 1e15 else f"{value:.15g}"


def _golds(cell: object, start: object, depth: int = 0) -> list[tuple[str, int | None]]:
    """Each answer in `cell` with its place in the context, where that is given."""
    if isinstance(cell, dict):
        keys = {key.strip().lower(): value for key, value in cell.items()}
        if "text" not in keys or isinstance(keys["text"], dict) or depth > 1:
            raise InputError('an answer is an object with no "text". Give the answers as a list of strings.')
        return _golds(keys["text"], keys.get("answer_start"), depth + 1)
    if isinstance(cell, list):
        if any(isinstance(item, list) for item in cell):
            raise InputError("the answers are a list of lists. Give them as a list of strings.")
        starts = start if isinstance(start, list) and len(start) == len(cell) else [None] * len(cell)
        return [gold for item, at in zip(cell, starts, strict=True) for gold in _golds(item, at, depth)]
    text = cell_text(cell, "answer")
    return [] if text is None else [(text, int(str(start)) if re.fullmatch(r"[0-9]{1,9}", str(start)) else None)]


def _detected(cell: object) -> list[tuple[int, int]]:
    """MRQA's spans, as the files or as the Hub hold them. Without them, training looks for the answer's text."""
    groups = [cell] if isinstance(cell, dict) else cell if isinstance(cell, list) else []
    spans = []
    for span in (
        s for g in groups if isinstance(g, dict) and isinstance(held := g.get("char_spans"), list) for s in held
    ):
        match span:
            case [int(start), int(end)]:
                spans.append((start, end + 1))
            case {"start": list(starts), "end": list(ends)} if all(isinstance(at, int) for at in starts + ends):
                spans += [(start, end + 1) for start, end in zip(starts, ends, strict=False)]
    return spans


@contextmanager
def at_row(source: object, row: Row) -> Iterator[None]:
    """Gives an error its place."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}, {row.place}: {error}") from error


def told_of_guesses(source: object, rows: Iterable[Row]) -> Iterator[Row]:
    """Each guess about a column is named once."""
    told: set[str] = set()
    for row in rows:
        for guess in row.columns.guesses:
            if guess not in told:
                log.warning("%s: %s", source, guess)
                told.add(guess)
        yield row
