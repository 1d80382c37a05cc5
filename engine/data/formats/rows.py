"""One row of any format as a question."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...utils.errors import InputError
from ...utils.progress import log
from ..query import Passage
from ..question import Question, stable_id
from .answer_lists import looks_like_list, read_list
from .cells import cell_text, short_cells
from .columns import Columns
from .passages import join_passages, read_spelled_list, starts_as_list

# What can be said of rows. Each is one warning for a table, with the count and the first place.
LIST_LIKE = (
    "%d answers look like lists, and are each taken as one answer. The first is at %s. Write several answers as "
    '["Ann", "Ann Lee"] in a column named answers.'
)
_SPLIT = "%d contexts are lists that are spelled out as text, and are read as passages. The first is at %s."
_NOT_SPLIT = (
    "%d contexts look like lists, and are each read as one text. The first is at %s. To have them read as passages, "
    "name the column contexts."
)
_NOT_CLOSED = "%d contexts start as lists but do not end as lists, and are each read as one text. The first is at %s."
BLANK_PASSAGES = "%d passages are blank, and are not read. The first is at %s."


class Row(NamedTuple):
    place: str
    columns: Columns
    values: Sequence[Any]
    tabular: bool = False  # its cells hold only text, so a list has to be spelled out in one
    squad: bool = False  # it stands in one of SQuAD's paragraphs


class Parsed(NamedTuple):
    question: Question
    subset: str | None = None
    unanswered: bool = False  # it has SQuAD's or the Hub's list of answers, with none in it
    labelled: bool = True  # it has a place for a gold answer, whether or not that is filled
    notices: Sequence[str] = ()
    named: bool = True  # the data gave it its id


def parse_row(row: Row, most_passages: int | None = None) -> Parsed:
    """An error lacks its place."""
    cells = {role: row.values[position] for role, position in row.columns.single.items()}
    question, identifier, subset = (cell_text(cells.get(role), role) for role in ("question", "id", "set"))
    notices: list[str] = []
    context, passages = _context(cells.get("context", ""), row.columns.plural_context, most_passages, notices)
    for role, text in (("question", question), ("context", context)):
        if text is None or (
            row.tabular and role in cells and not text.strip() and not (role == "context" and passages)
        ):
            raise InputError(f"the {role} is empty. Fill it in on every row, with no merged cells.")
    assert question is not None and context is not None
    named = bool((identifier or "").strip())
    identifier = (identifier or "").strip() or stable_id(question, context)
    impossible = str(cells.get("impossible")).strip().lower() in ("true", "1", "1.0", "yes")
    given = [] if impossible else [row.values[position] for position in row.columns.answers]
    if row.tabular or row.columns.plural:  # JSON and Parquet that were made from a CSV keep its cells
        given = [read_list(cell, row.columns.plural) if isinstance(cell, str) else cell for cell in given]
    notices += [LIST_LIKE] * any(isinstance(c, str) and looks_like_list(c, row.columns.plural) for c in given)
    golds = [gold for cell in given for gold in _golds(cell, cells.get("start") if len(given) == 1 else None)]
    spans = [(start, start + len(text)) for text, start in golds if start is not None]
    spans = [] if passages else spans + _detected(cells.get("detected"))
    answers = tuple(text for text, _ in golds if text.strip())
    unanswered = not answers and any(isinstance(cell, dict) or (row.squad and cell == []) for cell in given)
    prediction = cell_text(cells.get("prediction"), "prediction")
    if prediction is None and row.tabular and "prediction" in cells:
        prediction = ""  # a table cannot tell a blank from no answer
    extra = short_cells((name, row.values[position]) for position, name in row.columns.extra)
    return Parsed(
        Question(
            identifier, question, context, answers, tuple(spans), impossible, extra, prediction, passages=passages
        ),
        subset and subset.strip(),
        unanswered,
        bool(row.columns.answers),
        notices,
        named,
    )


def _context(
    cell: object, plural: bool, most: int | None, notices: list[str]
) -> tuple[str | None, tuple[Passage, ...]]:
    if isinstance(cell, str) and starts_as_list(cell):
        closed = cell.rstrip().endswith("]")
        notices += [_SPLIT if plural else _NOT_SPLIT] if closed else [_NOT_CLOSED] * plural
        cell = read_spelled_list(cell) if plural and closed else cell
    return join_passages(cell, most) if isinstance(cell, list | tuple | dict) else (cell_text(cell, "context"), ())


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
        raise InputError(f"{source}, {row.place}: {error.quoted}") from error


def told_of_guesses(source: object, rows: Iterable[Row]) -> Iterator[Row]:
    """Each guess about a column is named once."""
    told: set[str] = set()
    for row in rows:
        for guess in row.columns.guesses:
            if guess not in told:
                log.warning("%s: %s", source, guess)
                told.add(guess)
        yield row
