"""MRQA JSON Lines as the shared task wrote them, decoded straight into types: that skips their long token lists."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...utils.errors import InputError
from ..json_text import JSON_ERRORS, broken
from ..question import Question, stable_id
from .cells import short_cells

_SHAPE = 'Each line must be {"context": ..., "qas": [{"qid": ..., "question": ..., "answers": [...]}]}.'


class Header(msgspec.Struct, frozen=True):
    dataset: str | None = None
    split: str | None = None
    mrqa_split: str | None = None


class _Heading(msgspec.Struct):
    header: Header


class _Detected(msgspec.Struct, gc=False):
    char_spans: list[tuple[int, int]] = []  # inclusive at both ends


class _Entry(msgspec.Struct, gc=False):
    question: str
    qid: str | int | None = None
    id: str | int | None = None
    answers: list[str | int] | None = None
    detected_answers: list[_Detected] | None = None
    is_impossible: bool = False


class _Passage(msgspec.Struct, gc=False):
    context: str
    qas: list[_Entry]


def read_header(line: str) -> Header | None:
    try:
        return msgspec.json.decode(line, type=_Heading).header
    except JSON_ERRORS:
        return None


def is_mrqa(line: str) -> bool:
    """Whether a first line of data has the very keys that this module reads."""
    try:
        entries = msgspec.json.decode(line, type=_Passage).qas
    except JSON_ERRORS:
        return False
    return bool(entries) and all(entry.qid is not None and entry.answers for entry in entries)


def mrqa_questions(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Question]]:
    """Decoding every key is slow, so extra ones are kept only where the first line has some."""
    decoder, has_extra = msgspec.json.Decoder(_Passage), None
    for number, line in lines:
        place = f"line {number}"
        try:
            passage = decoder.decode(line)
            extras = [None] * len(passage.qas) if has_extra is False else _extras(line)
        except JSON_ERRORS as error:
            if read_header(line):
                raise InputError(f"{path}, {place}: a second header, so files were joined. Pass them apart.") from error
            raise InputError(f"{broken(path, line, number, error)} {_SHAPE}") from error
        has_extra = has_extra or any(extras)
        for entry, extra in zip(passage.qas, extras, strict=True):
            given = entry.id if entry.qid is None else entry.qid
            identifier = ("" if given is None else str(given).strip()) or stable_id(entry.question, passage.context)
            spans = [(start, end + 1) for found in entry.detected_answers or () for start, end in found.char_spans]
            answers = () if entry.is_impossible else tuple(map(str, entry.answers or ()))
            labels = answers, tuple(spans), entry.is_impossible, extra
            yield place, Question(identifier, entry.question, passage.context, *labels)


_KNOWN_KEYS = {*_Passage.__struct_fields__, *_Entry.__struct_fields__}


def _extras(line: str) -> list[dict[str, str] | None]:
    """Of each question, with those of its context."""
    passage: dict[str, Any] = msgspec.json.decode(line)
    return [
        short_cells(cell for cell in (passage | entry).items() if cell[0] not in _KNOWN_KEYS)
        for entry in passage["qas"]
    ]
