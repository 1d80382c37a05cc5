"""Whether a person would call an answer right, by rules alone."""

from collections.abc import Sequence
from typing import NamedTuple

from ..official import ScoringRule


class Verdict(NamedTuple):
    correct: bool
    reason: str  # a few words, for the report


def judge_by_rules(
    question: str, golds: Sequence[str], prediction: str, context: str = "", language: str | None = None
) -> Verdict:
    """With no `golds`, the question is unanswerable. `context` is empty where it is not known."""
    same = ScoringRule(language, squad2=not golds).score(prediction, golds).em
    return Verdict(True, "same as the gold answer") if same else Verdict(False, "not the gold answer")
