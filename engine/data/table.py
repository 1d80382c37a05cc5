"""The questions of one file or in-memory table: parsed in one pass, with a small index in memory."""

import time
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..utils.errors import InputError
from ..utils.languages import language_number
from ..utils.progress import log
from .catalog import canonical_name, is_squad_id
from .formats.columns import Columns, Schema
from .formats.mrqa import Header
from .formats.passages import count_blank
from .formats.rows import Parsed, Row, at_row, parse_row
from .no_answer import USUAL_TEXTS, with_no_answer
from .query import hash64
from .question import Digester, Question, sample_rank
from .store import QuestionStore

# A row of the index. `whole` and `input` are the `Digester`'s, and `rank` stands for the id.
# `language` is the `language_number` of its own language, and `passages` counts those to read.
# `query` is a hash of all that a reader is given, and `context` is the context's key.
_FIELDS = (
    "offset",
    "whole",
    "input",
    "rank",
    "size",
    "has_gold",
    "unanswerable",
    "language",
    "passages",
    "query",
    "context",
)
INDEX = np.dtype([(name, "<u8") for name in _FIELDS])


class QuestionTable(ABC):
    path: Path | None = None
    merges_rows = True  # rows with the same id, question and context are one question with several answers

    published: dict[str | None, bool]  # `is_published` of each subset, once it is parsed

    def __init__(self, schema: Schema, store: QuestionStore | None = None) -> None:
        self.schema, self.store = schema, store or QuestionStore()
        self.seconds_per_question = 0.0  # that parsing took

    @property
    def header(self) -> Header:
        return Header()

    @property
    def subsets(self) -> list[str | None]:
        """The sets that a column names, or just None."""
        return list(self.index)

    def is_published(self, subset: str | None, first_id: str) -> bool:
        """Whether a set is one of MRQA's or SQuAD, which no default may take from their official scores."""
        stem = self.path.name.partition(".")[0] if self.path else ""
        names = [subset] if subset else [self.header.dataset or "", stem]
        return any(map(canonical_name, names)) or is_squad_id(first_id)

    @abstractmethod
    def parsed_rows(self) -> Iterator[tuple[str, Parsed]]:
        """Each with its place."""

    def questions(self, subset: str | None = None) -> Iterator[tuple[str, Question]]:
        return (self.store.get(int(offset)) for offset in self.index[subset]["offset"])

    @cached_property
    def index(self) -> dict[str | None, np.ndarray]:
        """The `INDEX` of each subset."""
        began = time.perf_counter()
        index = self.parse()
        self.seconds_per_question = (time.perf_counter() - began) / max(1, sum(map(len, index.values())))
        return index

    def parse(self) -> dict[str | None, np.ndarray]:
        rows: dict[str | None, array[int]] = defaultdict(partial(array, "Q"))
        blanks: dict[str | None, list[int]] = defaultdict(list)  # the rows whose lack of an answer may be their label
        digester, answered, unnamed, no_answer = Digester(), False, None, self.schema.no_answer
        said = defaultdict[object, list[int]](list)  # a log's predictions for each id
        published = self.published = dict[str | None, bool]()
        for place, parsed in self.parsed_rows():
            question, subset = parsed.question, parsed.subset or None
            if question.prediction is not None:
                question = _told_apart(question, parsed.named, said[subset, question.id], f"{self}, {place}")
            if subset not in published:
                published[subset] = self.is_published(subset, question.id)
            if no_answer or not published[subset]:
                question = with_no_answer(question, no_answer or USUAL_TEXTS, parsed.labelled)
            if self.merges_rows or not published[subset]:  # what is blank in an official file is scored
                self._require_texts(question, place)
            if not question.has_gold and (parsed.unanswered or "" in no_answer):
                blanks[subset].append(len(rows[subset]) // len(_FIELDS))
            rows[subset].extend(self._stored(place, question, digester))
            answered |= bool(question.answers)
            unnamed = unnamed or (None if subset else place)
        if unnamed and len(rows) > 1:
            raise InputError(f"{self}, {unnamed}: this row names no set, as others do. Fill it in.")
        index = {subset: np.frombuffer(held, np.uint64).astype("<u8").view(INDEX) for subset, held in rows.items()}
        for subset, numbers in blanks.items() if answered else ():  # a file with no answer at all is unlabelled
            for number in numbers:
                place, question = self.store.get(int(index[subset]["offset"][number]))
                index[subset][number] = self._stored(place, replace(question, unanswerable=True), digester)
        if self.merges_rows:
            index = {subset: self._merged(held) for subset, held in index.items()}
        return index if index else dict.fromkeys([None], np.empty(0, INDEX))

    def _require_texts(self, question: Question, place: str) -> None:
        role = None
        if not question.text or question.text.isspace():
            role = "question"
        elif (not question.context or question.context.isspace()) and not question.passages:
            role = None if self.schema.holds == "log" else "context"
        if role:
            raise InputError(f"{self}, {place}: the {role} is empty. Fill it in on every row, with no merged cells.")

    def _stored(self, place: str, question: Question, digester: Digester) -> tuple[int, ...]:
        key = digester.input(question)
        return (
            self.store.add(place, question),
            digester.whole(question),
            key,
            sample_rank(question),
            question.size,
            question.has_gold,
            question.unanswerable,
            language_number(question.own_language),
            len(question.passages),
            hash64((question.text.strip(), question.read_context, question.passages)) if question.passages else key,
            int(digester.context_key(question), 16),
        )

    def _merged(self, index: np.ndarray) -> np.ndarray:
        """Each question once, where its first row stood, with the answers and spans of all its rows."""
        keys = index["rank"] ^ index["input"]
        order = np.argsort(keys, kind="stable")
        _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        for start, count in zip(starts[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True):
            rows, answers, spans = order[start : start + count], list[str](), list[tuple[int, int]]()
            for offset in index["offset"][rows].tolist():
                question = self.store.get(offset)[1]
                answers += question.answers
                spans += question.spans
            place, first = self.store.get(int(index["offset"][rows[0]]))
            unanswerable = not answers and bool(index["unanswerable"][rows].any())
            whole = replace(first, answers=tuple(answers), spans=tuple(spans), unanswerable=unanswerable)
            index[rows[0]] = self._stored(place, whole, Digester())
        return index[np.sort(order[starts])]

    def _parse_rows(self, rows: Iterable[Row]) -> Iterator[tuple[str, Parsed]]:
        blanks, first_blank, last, is_gold = 0, "", None, dict[str, bool]()
        for row in rows:
            with at_row(self, row):
                if row.columns is not last:
                    _require_same_gold(last := row.columns, is_gold, self.schema)
                parsed = parse_row(row, self.schema)
            blanks += count_blank(parsed.question.passages)
            first_blank = first_blank or (row.place if blanks else "")
            yield row.place, parsed
        if blanks:
            log.warning("%s: %d passages are blank, and are not read. The first is at %s.", self, blanks, first_blank)


def _require_same_gold(columns: Columns, is_gold: dict[str, bool], schema: Schema) -> None:
    """Objects may differ in their keys. Where one lacks its gold answer, a model's `answer` must not stand in."""
    golds = dict(columns.answers)
    for position, name in enumerate(columns.names):
        if name and is_gold.setdefault(name, position in golds) != (position in golds):
            raise InputError(
                f"'{name}' would be the gold answer in some rows and not in others. Give every row the same keys, "
                "with null for a missing answer."
            )


def _told_apart(question: Question, named: bool, said: list[int], place: str) -> Question:
    """A log may answer one question in several ways. Each counts, and so needs an id of its own."""
    if hash(question.prediction) not in said:
        said.append(hash(question.prediction))
    if (number := said.index(hash(question.prediction))) and named:
        raise InputError(f"{place}: the id {question.id} has two different predictions. Remove one.")
    return replace(question, id=f"{question.id}-{number + 1}") if number else question
