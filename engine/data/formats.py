"""Reads MRQA JSON Lines and SQuAD JSON into questions. The format is told from the content."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from ..errors import InputError
from .question import Question
from .text_files import open_utf8

T = TypeVar("T")

_MRQA_SHAPE = 'Each line must be {"context": ..., "qas": [{"qid": ..., "question": ..., "answers": [...]}]}.'
_SQUAD_SHAPE = 'A SQuAD file is {"data": [{"paragraphs": [{"context": ..., "qas": [...]}]}]}.'


class Header(msgspec.Struct, frozen=True):
    dataset: str | None = None
    split: str | None = None
    mrqa_split: str | None = None


class _Probe(msgspec.Struct):
    """The keys of a first line that tell the formats apart."""

    header: Header | None = None
    data: msgspec.Raw = msgspec.Raw()


class _Detected(msgspec.Struct, gc=False):
    char_spans: list[tuple[int, int]] = []  # inclusive at both ends


class _Located(msgspec.Struct, gc=False):
    text: str
    answer_start: int | None = None


class _Entry(msgspec.Struct, gc=False):
    question: str
    qid: str | int | None = None
    id: str | int | None = None
    answers: list[str | _Located] = []
    detected_answers: list[_Detected] = []
    is_impossible: bool = False


class _Passage(msgspec.Struct, gc=False):
    context: str
    qas: list[_Entry]


class _Article(msgspec.Struct):
    paragraphs: list[_Passage]


class _Squad(msgspec.Struct):
    data: list[_Article]


def read_header(path: Path) -> Header:
    with open_utf8(path) as file:
        return _probe(file)[0] or Header()


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    """Each question of the file, with its place there. JSON Lines are read as a stream."""
    for place, passage in _passages(path):
        for entry in passage.qas:
            yield place, _question(entry, passage.context, path, place)


def decode_document(raw: bytes, kind: type[T], path: Path, shape: str) -> T:
    """A whole file as `kind`, or an error that names the line."""
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}. {shape}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}{_locate(raw) or f': {error}'}. {shape}") from error


def _locate(raw: bytes) -> str | None:
    """Where a document breaks. msgspec reports only a byte offset, so the slower parser has a look."""
    try:
        json.loads(raw.decode())
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        return f", line {line}: not UTF-8 text, so save it as UTF-8"
    except json.JSONDecodeError as error:
        return f", line {error.lineno}: not valid JSON ({error.msg}, column {error.colno})"
    except RecursionError:
        return ": nested too deeply"
    return None


def _probe(file: IO[bytes]) -> tuple[Header | None, bool]:
    """The file's header, and whether it is one JSON document and not lines."""
    line = next((line for line in file if line.strip()), b"{}")
    try:
        probe = msgspec.json.decode(line, type=_Probe)
        return probe.header, bool(probe.data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # A broken first line of JSON Lines shows by the whole record that follows it.
        return None, b'"data"' in line or not next(file, b"").startswith(b'{"')


def _passages(path: Path) -> Iterator[tuple[str, _Passage]]:
    with open_utf8(path) as file:
        header, is_document = _probe(file)
    with open_utf8(path) as file:
        if is_document:
            squad = decode_document(file.read(), _Squad, path, f"{_SQUAD_SHAPE} MRQA JSON Lines are read too.")
            for a, article in enumerate(squad.data):
                for p, passage in enumerate(article.paragraphs):
                    yield f"data[{a}].paragraphs[{p}]", passage
        else:
            yield from _lines(file, path, has_header=header is not None)


def _lines(file: IO[bytes], path: Path, has_header: bool) -> Iterator[tuple[str, _Passage]]:
    decoder = msgspec.json.Decoder(_Passage)
    lines = ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    if has_header:
        next(lines)
    for number, line in lines:
        try:
            yield f"line {number}", decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            fix = "Save the file as UTF-8." if "utf-8" in str(error).lower() else _MRQA_SHAPE
            raise InputError(f"{path}, line {number}: {error}. {fix}") from error


def _question(entry: _Entry, context: str, path: Path, place: str) -> Question:
    identifier = entry.id if entry.qid is None else entry.qid
    if identifier is None or identifier == "":
        raise InputError(f'{path}, {place}: a question has no id. Give each one a "qid" or an "id".')
    if entry.is_impossible:
        raise InputError(
            f"{path}, {place}: question {identifier} is unanswerable, as in SQuAD 2.0, but these readers always "
            "answer. Remove such questions."
        )
    spans = [(start, end + 1) for detected in entry.detected_answers for start, end in detected.char_spans]
    answers = []
    for answer in entry.answers:
        answers.append(answer if isinstance(answer, str) else answer.text)
        if not isinstance(answer, str) and answer.answer_start is not None:
            spans.append((answer.answer_start, answer.answer_start + len(answer.text)))
    return Question(str(identifier), entry.question, context, tuple(answers), tuple(spans))
