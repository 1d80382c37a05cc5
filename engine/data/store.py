"""Holds parsed questions, so that a file is parsed once however often its questions are needed."""

import struct
import tempfile
import threading
import weakref

import msgspec

from ..utils.errors import RunError
from .query import Passage, Query
from .question import Question

_IN_MEMORY = 8 << 20  # bytes. More goes to a temporary file with no name, so memory does not grow with the data.
_SIZE = struct.Struct("<I")


class _Entry(msgspec.Struct, array_like=True, gc=False):
    place: str
    id: str
    text: str
    context: int  # its offset. Consecutive questions on one context share it.
    answers: tuple[str, ...]
    spans: tuple[tuple[int, int], ...]
    unanswerable: bool
    extra: dict[str, str] | None
    prediction: str | None
    passages: tuple[Passage, ...]


class QuestionStore:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end, self._at_end, self._lock = 0, True, threading.Lock()  # a GPU's queries are read in another thread
        self._context: tuple[int, str | None] = 0, None  # the last that was written or read
        self._encoder, self._decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(_Entry)

    def add(self, place: str, question: Question) -> int:
        """Gives the offset at which `get` finds it."""
        if question.context != self._context[1]:
            self._context = self._write(question.context.encode()), question.context
        labels = question.answers, question.spans, question.unanswerable, question.extra, question.prediction
        entry = _Entry(place, question.id, question.text, self._context[0], *labels, question.passages)
        return self._write(self._encoder.encode(entry))

    def get(self, offset: int) -> tuple[str, Question]:
        """The question, with its place in its file."""
        entry, context = self._entry(offset)
        labels = entry.answers, entry.spans, entry.unanswerable, entry.extra, entry.prediction
        return entry.place, Question(entry.id, entry.text, context, *labels, passages=entry.passages)

    def query(self, offset: int) -> Query:
        entry, context = self._entry(offset)
        return Query(entry.id, entry.text, context, passages=entry.passages)

    def _entry(self, offset: int) -> tuple[_Entry, str]:
        with self._lock:
            entry = self._decoder.decode(self._read(offset))
            at, context = self._context
            if context is None or at != entry.context:
                context = self._read(entry.context).decode()
                self._context = entry.context, context
        return entry, context

    def _write(self, content: bytes) -> int:
        offset = self._end
        try:
            if not self._at_end:
                self._file.seek(offset)
            self._end += self._file.write(_SIZE.pack(len(content)) + content)
        except OSError as error:
            raise RunError(
                f"Cannot keep the parsed questions in {tempfile.gettempdir()}: {error.strerror}. Make room there, or "
                "set TMPDIR to another folder."
            ) from error
        self._at_end = True
        return offset

    def _read(self, offset: int) -> bytes:
        self._at_end = False
        self._file.seek(offset)
        return self._file.read(*_SIZE.unpack(self._file.read(_SIZE.size)))
