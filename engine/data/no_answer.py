"""The texts that mean "no answer", in a gold answer or in a prediction."""

import re
from functools import lru_cache

from msgspec.structs import replace

from .question import Question

USUAL_TEXTS = ("N/A", "unanswerable", "no answer", "CANNOTANSWER", "ANSWERNOTFOUND")

_WORD = re.compile(r"[^\W_]+")


def _key(text: str) -> str:
    """Without case, punctuation and Markdown, except where they are the meaning: NA is not N/A, and 1 is not -1."""
    words = _WORD.findall(text.casefold())
    joined = "".join(words)
    if not joined or joined.isdigit():
        return text.strip()
    return joined if len(joined) > 3 else " ".join(words)


@lru_cache
def _keys(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_key, texts))


def is_among(text: str, texts: tuple[str, ...]) -> bool:
    return _key(text) in _keys(texts)


def with_no_answer(question: Question, texts: tuple[str, ...], labelled: bool) -> Question:
    """Without the gold answers that are among `texts`. It is unanswerable if that leaves none."""
    answers = tuple(answer for answer in question.answers if not is_among(answer, texts))
    if answers:
        return question if answers == question.answers else replace(question, answers=answers)
    marked = bool(question.answers) or question.unanswerable or (labelled and "" in texts)
    return replace(question, answers=(), unanswerable=marked)
