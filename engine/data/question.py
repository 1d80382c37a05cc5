"""The one form that every data format is read into: a query, and what is known of its answer."""

import hashlib

from ..utils.languages import script_language
from .query import Query, hash64, input_hash, text_key

SAMPLE_SEED = 1234


class Question(Query, frozen=True, gc=False):
    answers: tuple[str, ...] = ()  # empty where the file gives no gold answer
    spans: tuple[tuple[int, int], ...] = ()  # gold answers as slices of the context, where the file has them
    unanswerable: bool = False
    extra: dict[str, str] | None = None  # the data's other short cells
    prediction: str | None = None  # of a log, whose rows hold their own

    @property
    def has_gold(self) -> bool:
        return bool(self.answers) or self.unanswerable

    @property
    def own_language(self) -> str | None:
        """As its `language` column spells it, or else by the script of its text."""
        for name, cell in self.extra.items() if self.extra else ():
            if name.strip().lower() in ("language", "lang"):
                return cell
        return script_language(self.text)


class Digester:
    """Hashes of questions. A context is hashed once for all of its questions."""

    _context, _key = "", text_key("")

    def input(self, question: Question) -> int:
        return input_hash(question.text, self.context_key(question))

    def whole(self, question: Question) -> int:
        """Of all that an evaluation takes from it."""
        held = question.id, question.text, self.context_key(question), question.answers
        plain = not (question.passages or question.unanswerable)  # stored runs have the hashes of these
        return hash64(held if plain else (*held, question.passages, question.unanswerable))

    def context_key(self, question: Question) -> str:
        if question.context is not self._context:
            self._context, self._key = question.context, text_key(question.context)
        return self._key


def sample_rank(question: Question) -> int:
    """`--sample N` takes the N lowest: a draw that ignores order and library versions, and holds every smaller one."""
    return int.from_bytes(hashlib.sha256(f"{SAMPLE_SEED}:{question.id}".encode()).digest()[:8], "little")


def stable_id(question: str, context: str) -> str:
    """For a question that its file gives none: the same in any order, format and company."""
    return f"q-{hash64((question.strip(), context)):016x}"
