"""The questions of one file or in-memory table: parsed in one pass, with a small index in memory."""

import time
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np

from ..utils.errors import InputError
from ..utils.progress import log
from .formats.mrqa import Header
from .formats.rows import UNANSWERABLE, Parsed, Row, at_row, parse_row, told_of_guesses
from .question import Digester, Question, sample_rank
from .store import QuestionStore

# A row of the index. `whole` and `input` are the `Digester`'s, and `rank` stands for the id.
INDEX = np.dtype([(name, "<u8") for name in ("offset", "whole", "input", "rank", "size", "has_gold")])


class QuestionTable(ABC):
    path: Path | None = None
    merges_rows = True  # rows with the same id, question and context are one question with several answers

    def __init__(self, store: QuestionStore | None = None) -> None:
        self.store = store or QuestionStore()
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
        digester, answered, unanswered, unnamed = Digester(), False, None, None
        for place, parsed in self.parsed_rows():
            rows[parsed.subset or None].extend(self._stored(place, parsed.question, digester))
            answered |= bool(parsed.question.answers)
            unnamed = unnamed or (None if parsed.subset else place)
            if parsed.unanswered and not unanswered:
                unanswered = f"{self}, {place}: question {parsed.question.id} {UNANSWERABLE}"
        if answered and unanswered:
            raise InputError(unanswered)
        if unnamed and len(rows) > 1:
            raise InputError(f"{self}, {unnamed}: this row names no set, as others do. Fill it in.")
        index = {subset: np.frombuffer(held, np.uint64).astype("<u8").view(INDEX) for subset, held in rows.items()}
        if self.merges_rows:
            index = {subset: self._merged(held) for subset, held in index.items()}
        return index if index else dict.fromkeys([None], np.empty(0, INDEX))

    def _stored(self, place: str, question: Question, digester: Digester) -> tuple[int, ...]:
        offset, has_gold = self.store.add(place, question), bool(question.answers)
        return (
            offset,
            digester.whole(question),
            digester.input(question),
            sample_rank(question),
            question.size,
            has_gold,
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
            whole = msgspec.structs.replace(first, answers=tuple(answers), spans=tuple(spans))
            index[rows[0]] = self._stored(place, whole, Digester())
        return index[np.sort(order[starts])]

    def _parse_rows(self, rows: Iterable[Row]) -> Iterator[tuple[str, Parsed]]:
        count, first = 0, ""
        for row in told_of_guesses(self, rows):
            with at_row(self, row):
                parsed = parse_row(row)
            count, first = count + parsed.list_like, first or row.place * parsed.list_like
            yield row.place, parsed
        if count:
            log.warning(
                "%s: %d answers look like lists, and are each taken as one answer. The first is at %s. Write several "
                'answers as ["Ann", "Ann Lee"] in a column named answers.',
                *(self, count, first),
            )
