"""The questions of one file or in-memory table: parsed in one pass, with a small index in memory."""

import time
from abc import ABC, abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..utils.errors import InputError
from ..utils.languages import script_number
from ..utils.progress import log
from .formats.columns import Schema
from .formats.mrqa import Header
from .formats.passages import count_blank
from .formats.rows import BLANK_PASSAGES, Parsed, Row, at_row, parse_row, told_of_guesses
from .query import hash64
from .question import Digester, Question, sample_rank
from .store import QuestionStore

# A row of the index. `whole` and `input` are the `Digester`'s, and `rank` stands for the id.
# `script` is the `script_number` of its first gold answer, and `passages` counts those to read.
# `query` is a hash of all that a reader is given, and `context` is the context's key.
_FIELDS = (
    "offset",
    "whole",
    "input",
    "rank",
    "size",
    "has_gold",
    "unanswerable",
    "script",
    "passages",
    "query",
    "context",
)
INDEX = np.dtype([(name, "<u8") for name in _FIELDS])


class QuestionTable(ABC):
    path: Path | None = None
    merges_rows = True  # rows with the same id, question and context are one question with several answers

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
        for place, parsed in self.parsed_rows():
            question, subset = parsed.question, parsed.subset or None
            if question.prediction is not None:
                question = _told_apart(question, parsed.named, said[subset, question.id], f"{self}, {place}")
            if no_answer:
                question = _with_no_answer(question, no_answer, parsed.labelled)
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
            script_number(question.answers[0]) if question.answers else 0,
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
        counts, firsts = Counter[str](), dict[str, str]()
        for row in told_of_guesses(self, rows):
            with at_row(self, row):
                parsed = parse_row(row, self.schema.passages)
            for notice in [*parsed.notices, *[BLANK_PASSAGES] * count_blank(parsed.question.passages)]:
                counts[notice] += 1
                firsts.setdefault(notice, row.place)
            yield row.place, parsed
        for notice, count in counts.items():
            log.warning("%s: %s", self, notice % (count, firsts[notice]))


def _told_apart(question: Question, named: bool, said: list[int], place: str) -> Question:
    """A log may answer one question in several ways. Each counts, and so needs an id of its own."""
    if hash(question.prediction) not in said:
        said.append(hash(question.prediction))
    if (number := said.index(hash(question.prediction))) and named:
        raise InputError(f"{place}: the id {question.id} has two different predictions. Remove one.")
    return replace(question, id=f"{question.id}-{number + 1}") if number else question


def _with_no_answer(question: Question, texts: tuple[str, ...], labelled: bool) -> Question:
    """Without the gold answers that are among `texts`. It is unanswerable if that leaves none."""
    answers = tuple(answer for answer in question.answers if answer.strip() not in texts)
    marked = bool(question.answers) or question.unanswerable or (labelled and "" in texts)
    return replace(question, answers=answers, unanswerable=marked and not answers)
