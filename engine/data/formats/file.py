"""One data file, whose format is told from its content."""

import csv
import io
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from ...utils.errors import InputError
from ...utils.progress import log
from ..json_text import JSON_ERRORS
from ..question import Question, hash64
from ..text_files import PARQUET, ZIP, joined, read_whole, starts_with, text_lines, unpacked
from .columns import Named
from .delimited import delimited_rows
from .json_rows import document_rows, line_rows
from .mrqa import Header, is_mrqa, mrqa_questions, read_header
from .rows import UNANSWERABLE, Parsed, Row, parse_row

_Golds = tuple[tuple[str, ...], tuple[tuple[int, int], ...]]


@dataclass(frozen=True)
class _Start:
    """What the first lines show."""

    form: str  # mrqa, lines, document, delimited or binary
    header: Header | None = None


@dataclass(frozen=True)
class _Survey:
    """What only all rows show."""

    quoted: bool = True
    subsets: list[str | None] = field(default_factory=lambda: [None])
    repeats: frozenset[int] = frozenset()  # hashes of the questions that have several rows


@dataclass(frozen=True)
class DataFile:
    path: Path
    named: Named = ()

    @property
    def header(self) -> Header:
        return self._start.header or Header()

    @property
    def subsets(self) -> list[str | None]:
        """The sets that a column of the file names, or just None."""
        return self._survey.subsets

    def questions(self, subset: str | None = None) -> Iterator[tuple[str, Question]]:
        """Each with its place in the file. All but a JSON document is read as a stream."""
        if self._start.form == "mrqa":
            with unpacked(self.path) as file:
                yield from mrqa_questions(self.path, self._data_lines(text_lines(self.path, file)))
            return
        repeated, given = self._repeated, set()
        for place, parsed in self._parsed(self._survey.quoted):
            if subset not in (None, parsed.subset):
                continue
            if not repeated or (key := _key(parsed)) not in repeated:
                yield place, parsed.question
            elif key not in given:
                given.add(key)
                answers, spans = repeated[key]
                yield place, msgspec.structs.replace(parsed.question, answers=answers, spans=spans)

    @cached_property
    def _start(self) -> _Start:
        with unpacked(self.path) as file:
            if starts_with(file, ZIP, PARQUET):
                return _Start("binary")
            lines = list(islice((line for line in text_lines(self.path, file) if line.strip()), 3))
        if not lines or not lines[0].lstrip().startswith(("{", "[")):
            # JSON under a comment or a code fence is refused as such, and not as a table.
            if any(line.startswith('{"') for line in lines[1:]):
                return _Start("lines")
            return _Start("document" if any(line.strip() in ("{", "[") for line in lines[1:2]) else "delimited")
        header = read_header(lines[0])
        data = lines[bool(header) :]
        if data and not self.named and is_mrqa(data[0]):
            return _Start("mrqa", header)
        # A broken first line of JSON Lines shows by the whole record that follows it.
        several = len(lines) > 1 and (_is_json(lines[0]) or (lines[0].startswith('{"') and _is_json(lines[1])))
        return _Start("lines" if header or several else "document", header)

    def _data_lines(self, lines: Iterator[str]) -> Iterator[tuple[int, str]]:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line and not line.isspace())
        return islice(filled, bool(self._start.header), None)

    def _rows(self, quoted: bool) -> Iterator[Row]:
        path, named, form = self.path, self.named, self._start.form
        with unpacked(path) as file:
            if form == "lines":
                yield from line_rows(path, self._data_lines(text_lines(path, file)), named)
            elif form == "document":
                yield from document_rows(path, joined(path, text_lines(path, file)), named)
            elif form == "delimited":
                yield from delimited_rows(path, text_lines(path, file), named, quoted)
            elif starts_with(file, ZIP):
                from .workbook import workbook_rows

                yield from workbook_rows(path, file, named)
            else:
                from .parquet import parquet_rows

                on_disk = isinstance(getattr(file, "raw", None), io.FileIO)
                yield from parquet_rows(path, file if on_disk else read_whole(path, file), named)

    def _parsed(self, quoted: bool) -> Iterator[tuple[str, Parsed]]:
        for row in self._rows(quoted):
            try:
                parsed = parse_row(row)
            except InputError as error:
                raise InputError(f"{self.path}, {row.place}: {error}") from error
            yield row.place, parsed

    @cached_property
    def _survey(self) -> _Survey:
        if self._start.form == "mrqa":
            return _Survey()
        try:
            return self._look_through(quoted=True)
        except InputError as error:
            if not isinstance(error.__cause__, csv.Error):
                raise
            try:
                survey = self._look_through(quoted=False)
            except InputError:
                raise error from None
        log.warning("%s does not quote its cells, so its quotation marks are read as text.", self.path)
        return survey

    def _look_through(self, quoted: bool) -> _Survey:
        hashes, answered = array("Q"), False
        subsets: dict[str | None, str] = {}
        unanswered = None
        for place, parsed in self._parsed(quoted):
            hashes.append(_key(parsed))
            subsets.setdefault(parsed.subset or None, place)
            answered |= bool(parsed.question.answers)
            if parsed.unanswered and not unanswered:
                unanswered = f"{self.path}, {place}: question {parsed.question.id} {UNANSWERABLE}"
        if answered and unanswered:
            raise InputError(unanswered)
        if None in subsets and len(subsets) > 1:
            raise InputError(f"{self.path}, {subsets[None]}: this row names no set, as others do. Fill it in.")
        values, counts = np.unique(hashes, return_counts=True)
        return _Survey(quoted, list(subsets) or [None], frozenset(values[counts > 1].tolist()))

    @cached_property
    def _repeated(self) -> dict[int, _Golds]:
        """The answers and spans of all rows of each question that has several."""
        found: dict[int, _Golds] = dict.fromkeys(self._survey.repeats, ((), ()))
        for _, parsed in self._parsed(self._survey.quoted) if found else ():
            if (key := _key(parsed)) in found:
                found[key] = found[key][0] + parsed.question.answers, found[key][1] + parsed.question.spans
        return found


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    return DataFile(path).questions()


def _key(parsed: Parsed) -> int:
    """The same for the rows of one question."""
    return hash64((parsed.subset, parsed.question.id, parsed.question.text.strip(), parsed.question.context))


def _is_json(line: str) -> bool:
    try:
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    except JSON_ERRORS:
        return False
