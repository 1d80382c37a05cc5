"""The rules in their order, and the verdicts that they give."""

from collections.abc import Sequence
from typing import NamedTuple

from . import guards, lexicon, matching
from .abstaining import abstains_in_words
from .lexicon import MARKS
from .matching import Features, Match, Pair
from .weights import WEIGHTS
from .words import words


class Verdict(NamedTuple):
    correct: bool
    reason: str  # a few words, for the report


SAME = Verdict(True, "same as the gold answer")
HOLDS = Verdict(True, "gives the gold answer")
ENOUGH = Verdict(True, "gives enough of the gold answer")
RIGHTLY_ABSTAINS = Verdict(True, "rightly gives no answer")
INVENTS = Verdict(False, "answers an unanswerable question")
ABSTAINS = Verdict(False, "gives no answer")
DIFFERS = Verdict(False, "not the gold answer")
TOO_LITTLE = Verdict(False, "gives too little of the gold answer")
CLASHES = Verdict(False, "a number or a detail differs")
COPIES = Verdict(False, "copies the context")
REPEATS = Verdict(False, "repeats the question")
LISTS = Verdict(False, "lists several answers")
DENIES = Verdict(False, "denies the gold answer")

_POLARITY = dict.fromkeys(lexicon.YES, True) | dict.fromkeys(lexicon.NO, False)


def judge_by_rules(
    question: str, golds: Sequence[str], prediction: str, context: str = "", language: str | None = None
) -> Verdict:
    """With no `golds`, the question is unanswerable. `context` is empty where it is not known."""
    if prediction in golds and prediction.strip():
        return SAME
    outcome = examine(question, golds, prediction, context, language)
    if isinstance(outcome, Verdict):
        return outcome
    return ENOUGH if outcome.log_odds(WEIGHTS) > 0 else TOO_LITTLE


def examine(
    question: str, golds: Sequence[str], prediction: str, context: str = "", language: str | None = None
) -> Verdict | Features:
    """A verdict, or else the features of a partial match, for the fitted weights to decide."""
    if not any(map(str.strip, golds)):
        return RIGHTLY_ABSTAINS if abstains_in_words(prediction) else INVENTS
    said = words(prediction, language)
    vocabulary = set(said)
    if vocabulary <= MARKS:
        return (
            SAME
            if prediction.strip() in set(map(str.strip, golds)) - {""}
            else DIFFERS
            if prediction.strip()
            else ABSTAINS
        )
    texts = [text for gold in dict.fromkeys(golds) for text in matching.readings(gold)]
    read = [words(text, language) for text in texts]
    if said in read:
        return SAME
    asked = words(question, language)
    pair = Pair(said, vocabulary, asked, set(asked))
    matches = [Match.of(pair, gold, text) for gold, text in zip(read, texts, strict=True)]
    if any(match.found and match.found <= pair.asked for match in matches):
        pair = guards.without_question(pair)
        matches = [Match.of(pair, gold, text) for gold, text in zip(read, texts, strict=True)]
    matches = sorted((m for m in matches if m.found), key=lambda m: (m.recall, len(m.found)), reverse=True)
    if not matches:
        return DIFFERS
    refusal = DIFFERS
    for match in matches:
        if match.missing and matching.clashes(pair, match):
            refusal = CLASHES
            continue
        if matching.is_unspaced(match):
            if not matching.characters_match(pair, match):
                continue
        elif match.missing and matching.is_vague(match):
            continue
        if guards.copies(pair, match, prediction, context, language):
            return COPIES
        if guards.denies(pair, match):
            return DENIES
        if guards.lists_guesses(pair, match, set().union(*read), context, language):
            return LISTS
        if guards.picks_other_option(pair, match):
            return DIFFERS
        if not match.missing:
            return HOLDS
        return ENOUGH if matching.is_unspaced(match) else Features.of(pair, match)
    return refusal
