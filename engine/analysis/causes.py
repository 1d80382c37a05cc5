"""Why an answer is wrong. Each error gets the first cause that fits, by the rules in docs/scores.md."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from ..scoring.metrics import Metric
from ..scoring.official import is_yes_or_no, normalise
from ..scoring.records import Record

Cause = Literal[
    "cut_off",
    "no_passage",
    "too_long",
    "too_short",
    "wrong_place",
    "not_in_context",
    "abstained",
    "answered_unanswerable",
    "no_prediction",
    "yes_or_no",
    "lost_characters",
    "no_context",
]
CAUSES: dict[Cause, str] = {
    "cut_off": "The answer was cut off",
    "no_passage": "The gold answer was in no passage",
    "too_long": "Right place, too long",
    "too_short": "Right place, too short",
    "wrong_place": "Wrong place",
    "not_in_context": "Text that is not in the context",
    "abstained": "Abstained wrongly",
    "answered_unanswerable": "Answered what has no answer",
    "no_prediction": "No prediction",
    "yes_or_no": "Wrong yes or no",
    "lost_characters": "Characters that the model cannot write: try --restore-text",
    "no_context": "Another answer, with no context to tell why",
}
# Thai, Lao, kana and Chinese characters. With no spaces to mark words, each counts as one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_MAY_LACK = re.compile(r"[^ -~]|[{}<^~`\\]")


class CauseFinder:
    """`contexts` holds the texts by key."""

    def __init__(self, contexts: Mapping[str, str]) -> None:
        self._contexts = contexts
        self._plain_context = lru_cache(1 << 14)(lambda key, end, code: f" {_plain(contexts[key][:end], code)} ")

    def causes(self, records: Iterable[Record], metric: Metric = "em") -> list[Cause | None]:
        """None where there is no error, or no gold answer. By F1, an error is whatever is no exact match."""
        right = "em" if metric == "f1" else metric
        return [self._cause(record) if getattr(record, right) == 0 else None for record in records]

    def _cause(self, record: Record) -> Cause:
        if record.prediction is None:
            return "no_prediction"
        if record.unanswerable:
            return "answered_unanswerable"
        if all(map(is_yes_or_no, record.answers)):
            return "yes_or_no" if record.prediction.strip() else "abstained"
        if (
            record.start is None
            and record.tokens
            and any(_lost_characters(record.prediction, a) for a in record.answers)
        ):
            return "lost_characters"
        if record.answer_in_context is False:
            return "no_passage"
        said, golds = (
            _plain(record.prediction, record.language),
            [_plain(answer, record.language) for answer in dict.fromkeys(record.answers)],
        )
        if said and (cause := self._boundary(record, said, golds)):
            return cause
        if not self._contexts[record.context]:
            return "no_context" if record.prediction.strip() else "abstained"
        context = self._plain_context(record.context, None, record.language)
        if not any(gold in context for gold in golds):
            return "no_passage"
        if record.truncated:
            if record.cut_at is None and not record.f1:  # an earlier release did not record the place
                return "cut_off"
            whole = [f" {gold} " for gold in golds if f" {gold} " in context]
            if not any(
                gold in self._plain_context(record.context, record.cut_at, record.language) for gold in whole or golds
            ):
                return "cut_off"
        if not record.prediction.strip():
            return "abstained"
        whole_words = rf"(?<!\w){re.escape(record.prediction.strip())}(?!\w)"
        copied = (
            record.start is not None or f" {said} " in context or re.search(whole_words, self._contexts[record.context])
        )
        return "wrong_place" if copied else "not_in_context"

    def _boundary(self, record: Record, said: str, golds: list[str]) -> Cause | None:
        """Where the prediction is at a gold answer's place, whether it is longer or shorter than the closest one."""
        words, context = said.split(), self._contexts[record.context]
        places = list(_places(context, record.answers)) if record.start is not None and record.passage is None else []
        if places and record.start is not None and record.end is not None:
            met = [
                _plain(context[start:end], record.language)
                for start, end in places
                if start < record.end and record.start < end
            ]
        else:
            met = [gold for gold in golds if _overlap(words, gold.split())]
        if not (met := [gold for gold in met if gold]):
            return None
        closest = max(
            met, key=lambda gold: (len(set(gold.split()) & set(words)) / (len(gold.split()) + len(words)), gold)
        )
        return "too_long" if len(said) > len(closest) else "too_short"


def _plain(text: str, language: str | None) -> str:
    return " ".join(normalise(text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text), language))


def _lost_characters(written: str, gold: str) -> bool:
    """Whether it is the gold answer, less some of the characters that T5's vocabulary may lack."""
    written, gold = ("".join(text.split()) for text in (written, gold))
    left = iter(gold)
    same_rest = _MAY_LACK.sub("", written) == _MAY_LACK.sub("", gold)
    return 0 < len(written) < len(gold) and same_rest and all(character in left for character in written)


def _places(context: str, answers: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Of each answer: as whole words, or where it stands nowhere as such, inside words."""
    for answer in filter(None, {answer.strip() for answer in answers}):
        found, start = [], context.find(answer)
        while start >= 0:
            found.append((start, start + len(answer)))
            start = context.find(answer, start + 1)
        yield from [
            (a, b) for a, b in found if not re.search(r"\w", context[max(a - 1, 0) : a] + context[b : b + 1])
        ] or found


def _overlap(a: list[str], b: list[str]) -> bool:
    """Whether one run of words holds the other, or ends with what the other begins with."""
    if not set(a).intersection(b):
        return False
    first, second = (f" {' '.join(words)} " for words in (a, b))
    shared = range(1, min(len(a), len(b)))
    return first in second or second in first or any(a[-n:] == b[:n] or b[-n:] == a[:n] for n in shared)
