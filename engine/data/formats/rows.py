"""One row of any format as a question."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ...utils.errors import InputError
from ..query import Passage
from ..question import Question, stable_id
from .cells import cell_text, cell_truth, short_cells
from .columns import Columns, Schema
from .golds import placed_answers, read_cell
from .passages import join_passages, read_spelled_list, starts_as_list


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
    named: bool = True  # the data gave it its id


def parse_row(row: Row, schema: Schema) -> Parsed:
    """An error lacks its place."""
    columns = row.columns
    cells = {role: row.values[position] for role, position in columns.single.items()}
    question, identifier, subset = (cell_text(cells.get(role), role) or "" for role in ("question", "id", "set"))
    context, passages = _context(cells.get("context"), columns.plural_context, schema)
    named = bool(identifier.strip())
    identifier = identifier.strip() or stable_id(question, context)
    impossible = bool(cell_truth(cells.get("impossible"), "mark of an unanswerable question"))
    impossible |= cell_truth(cells.get("possible"), "mark of an answerable question") is False
    given = [
        read_cell(row.values[position], columns.names[position], reading, row.tabular, context, schema)
        for position, reading in (() if impossible else columns.answers)
    ]
    golds = [gold for cell in given for gold in placed_answers(cell, cells.get("start") if cell is given[0] else None)]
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
        subset.strip() or None,
        unanswered,
        bool(row.columns.answers),
        named,
    )


def _context(cell: object, plural: bool, schema: Schema) -> tuple[str, tuple[Passage, ...]]:
    if isinstance(cell, str) and starts_as_list(cell):
        if plural:
            cell = read_spelled_list(cell)
        else:
            with suppress(InputError):  # prose may start with a bracket, and a context may be JSON of another kind
                return join_passages(read_spelled_list(cell), schema.passages)
    if schema.holds == "log" and cell == []:  # the retriever found nothing
        cell = [""]
    if isinstance(cell, list | tuple | dict):
        return join_passages(cell, schema.passages)
    return cell_text(cell, "context") or "", ()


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
