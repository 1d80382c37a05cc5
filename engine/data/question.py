"""The one form that every data format is read into."""

import hashlib

import msgspec

SAMPLE_SEED = 1234


class Passage(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A slice of its question's context: the title, if it has one, and from `text_start` on the text."""

    id: str | int  # as the data gives it, or else its index
    start: int
    text_start: int
    end: int  # a blank passage ends where it starts


class Question(msgspec.Struct, frozen=True, gc=False):
    id: str
    text: str
    context: str
    answers: tuple[str, ...] = ()  # empty where the file gives no gold answer
    spans: tuple[tuple[int, int], ...] = ()  # gold answers as slices of the context, where the file has them
    passages: tuple[Passage, ...] = ()  # those to read, where the context is a list. It holds all of them, joined.
    unanswerable: bool = False
    extra: dict[str, str] | None = None  # the data's other short cells
    squad2: bool = False  # its set has unanswerable questions, so SQuAD 2.0's rules hold for it

    @property
    def has_gold(self) -> bool:
        return bool(self.answers) or self.unanswerable

    @property
    def read_context(self) -> str:
        """The context, up to the end of the last passage to read."""
        return self.context[: self.passages[-1].end] if self.passages else self.context

    @property
    def passage_texts(self) -> list[str]:
        """Each with its title."""
        return [self.context[passage.start : passage.end] for passage in self.passages]

    @property
    def size(self) -> int:
        """Characters that a reader has to read: the measure of work before tokens are known."""
        return len(self.text) + (self.passages[-1].end if self.passages else len(self.context))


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
        held = question.id, question.text, self._context_key(question), question.answers
        plain = not (question.passages or question.unanswerable)  # stored runs have the hashes of these
        return hash64(held if plain else (*held, question.passages, question.unanswerable))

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
