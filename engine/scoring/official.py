"""Exact match and F1, by the rules of MRQA, SQuAD 2.0 and MLQA, quirks included."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..utils.languages import language_tokens

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_YES_OR_NO = re.compile(r"\W*(?:yes|no|true|false|ja|nein|oui|non|sí|да|нет|是|不是|否|はい|いいえ)\W*", re.IGNORECASE)


def is_yes_or_no(answer: str) -> bool:
    return bool(_YES_OR_NO.fullmatch(answer))


def normalise(text: str, language: str | None = None) -> list[str]:
    """The tokens that count. MRQA's are words in lower case, with no ASCII punctuation and no English articles."""
    if language:
        return language_tokens(text, language)
    return _ARTICLE.sub(" ", _PUNCTUATION.sub("", text.lower())).split()


class AnswerScores(NamedTuple):
    """From 0 to 100, each the best over the gold answers."""

    em: float
    f1: float
    contains: float  # the prediction holds a gold answer as whole tokens


METRICS = AnswerScores._fields


class ScoringRule(NamedTuple):
    language: str | None = None  # with one, tokens are MLQA's
    squad2: bool = False  # the set has unanswerable questions

    def score(self, prediction: str, answers: Sequence[str]) -> AnswerScores:
        words, golds = normalise(prediction, self.language), self._golds(answers)
        if self.squad2 and not (golds := [gold for gold in golds if gold]):
            return AnswerScores(*[0.0 if words else 100.0] * 3)
        if words in golds:  # by MRQA's rule two empty answers match, yet share no word and so have F1 0
            return AnswerScores(100.0, 100.0 if words else 0.0, 100.0)
        said, f1 = Counter(words), 0.0
        for gold in golds:
            if not said.keys().isdisjoint(gold):
                shared = sum(min(count, said[word]) for word, count in Counter(gold).items() if word in said)
                f1 = max(f1, 200.0 * shared / (len(words) + len(gold)))
        return AnswerScores(0.0, f1, 100.0 if f1 and _holds(words, golds) else 0.0)

    def any_holds(self, texts: Iterable[str], answers: Sequence[str]) -> bool | None:
        """Whether one of `texts` holds a gold answer as whole tokens. None for yes or no, which no text need hold."""
        if not (golds := self._golds([answer for answer in answers if not is_yes_or_no(answer)])):
            return None
        return any(_holds(normalise(text, self.language), golds) for text in texts)

    def _golds(self, answers: Sequence[str]) -> list[list[str]]:
        return [normalise(answer, self.language) for answer in set(answers)]


def _holds(words: list[str], golds: list[list[str]]) -> bool:
    joined = f" {' '.join(words)} "
    return any(f" {' '.join(gold)} " in joined for gold in golds if gold)


def score_answer(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """EM and F1 by MRQA's rule."""
    return ScoringRule().score(prediction, answers)[:2]
