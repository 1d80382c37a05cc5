"""The one form that every data format is read into."""

import hashlib

import msgspec

SAMPLE_SEED = 1234


class Question(msgspec.Struct, frozen=True, gc=False):
    id: str
    text: str
    context: str
    answers: tuple[str, ...] = ()  # empty where the file gives no gold answer
    spans: tuple[tuple[int, int], ...] = ()  # gold answers as slices of the context, where the file has them

    @property
    def size(self) -> int:
        """Characters that a reader has to read: the measure of work before tokens are known."""
        return len(self.text) + len(self.context)


def text_key(text: str) -> str:
    """A short content hash that stands for a text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash64(value: object) -> int:
    return int.from_bytes(hashlib.sha256(msgspec.json.encode(value)).digest()[:8], "little")


class Digester:
    """Hashes of questions. A context is hashed once for all of its questions."""

    _context, _key = "", text_key("")

    def input(self, question: Question) -> int:
        """Of what a reader is given, so it is the same under any id. Checkpoints store these."""
        return hash64((question.text.strip(), self._context_key(question)))

    def whole(self, question: Question) -> int:
        """Of all that an evaluation takes from it."""
        return hash64((question.id, question.text, self._context_key(question), question.answers))

    def _context_key(self, question: Question) -> str:
        if question.context is not self._context:
            self._context, self._key = question.context, text_key(question.context)
        return self._key


def sample_rank(question: Question) -> int:
    """`--sample N` takes the N lowest: a draw that ignores order and library versions, and holds every smaller one."""
    return int.from_bytes(hashlib.sha256(f"{SAMPLE_SEED}:{question.id}".encode()).digest()[:8], "little")


def stable_id(question: str, context: str) -> str:
    """For a question that its file gives none: the same in any order, format and company."""
    return f"q-{hash64((question.strip(), context)):016x}"
