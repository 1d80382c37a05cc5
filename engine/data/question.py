"""The one form that every data format is read into."""

import hashlib

import msgspec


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
