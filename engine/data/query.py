"""What a reader is given: a question with its context or passages, and no gold answer."""

import hashlib
from collections.abc import Iterable

import msgspec


class Passage(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A slice of its question's context: the title, if it has one, and from `text_start` on the text."""

    id: str | int  # as the data gives it, or else its index
    start: int
    text_start: int
    end: int  # a blank passage ends where it starts


class _Passages(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    passages: tuple[Passage, ...] = ()  # those to read, where the context is a list. It holds all of them, joined.


class Query(_Passages, frozen=True, gc=False):
    id: str
    text: str
    context: str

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


def input_hash(question: str, context_key: str) -> int:
    """The same under any id and any gold answers. Checkpoints store these."""
    return hash64((question.strip(), context_key))


def context_order(queries: Iterable[Query]) -> list[int]:
    """Their indices, with all questions on one context where the first of them stands."""
    firsts: dict[int, int] = {}
    keys = [firsts.setdefault(hash(query.read_context), number) for number, query in enumerate(queries)]
    return sorted(range(len(keys)), key=keys.__getitem__)
