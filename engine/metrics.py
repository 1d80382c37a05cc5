"""Exact match and F1 as the MRQA shared task defines them, quirks included."""

import re
import string
from collections.abc import Sequence

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def normalise(text: str) -> list[str]:
    """The words that count: lower case, with no ASCII punctuation and no articles."""
    return _ARTICLE.sub(" ", _PUNCTUATION.sub("", text.lower())).split()


def score_answer(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """EM and F1 from 0 to 100, each the best over the gold answers."""
    words = normalise(prediction)
    distinct = set(words)
    em = f1 = 0.0
    for answer in set(answers):
        gold = normalise(answer)
        if gold == words:
            em = 100.0  # two empty answers match, yet share no word and so have F1 0
        if shared := sum(min(gold.count(word), words.count(word)) for word in distinct.intersection(gold)):
            f1 = max(f1, 200.0 * shared / (len(words) + len(gold)))
    return em, f1
