"""The rules in their order, and the verdicts that they give."""

from collections.abc import Sequence
from typing import NamedTuple

from . import choices, matching, variants
from .abstaining import abstains_in_words
from .copying import copies
from .denying import denies
from .lexicon import FUNCTION_WORDS, NEGATIONS
from .listing import lists_guesses
from .matching import Features, Match, Pair
from .weights import WEIGHTS
from .words import stems, words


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

_SHORT_REFUSAL = 200  # characters
_REFUSING = NEGATIONS | stems("unanswerable unknown cannotanswer n/a none unable") - {"A"}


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
    texts = [text for gold in dict.fromkeys(golds) if gold.strip() for text in variants.readings(gold)]
    if not texts:
        return RIGHTLY_ABSTAINS if abstains_in_words(prediction) else INVENTS
    if not (written := words(prediction, language)):  # a blank, or a sign such as "+"
        sign = prediction.strip()
        return ABSTAINS if not sign else SAME if sign in map(str.strip, golds) else DIFFERS
    read = [words(text, language) for text in texts]
    if written in read:
        return SAME
    said, vocabulary, gold_words = written, set(written), set().union(*read)
    if not _REFUSING.isdisjoint(vocabulary) and not vocabulary <= gold_words and _only_abstains(prediction, texts):
        return ABSTAINS
    says_yes = choices.gold_polarity(texts[0])
    if not any(map(vocabulary.issuperset, read)):
        if (restated := variants.restated(prediction, texts)) != prediction:
            vocabulary = set(said := words(restated, language))
        if related := variants.related(vocabulary, gold_words):
            vocabulary = set(said := [related.get(word, word) for word in said])
        if says_yes is None and vocabulary & gold_words <= FUNCTION_WORDS:
            return DIFFERS
    asked = words(question, language)
    if choices.repeats(written, asked):
        return REPEATS
    pair = Pair(prediction, language, said, vocabulary, asked, set(asked))
    if says_yes is not None:
        if (given := choices.polarity(pair, context)) is not None:
            return HOLDS if given == says_yes else DIFFERS
        if all(len(gold) < 2 for gold in read):
            return DIFFERS
    if "or" in pair.asked or (pair.asked & gold_words) - FUNCTION_WORDS:
        pair = choices.without_question(pair)
    return _by_best_match(pair, read, texts, context)


def _by_best_match(pair: Pair, golds: list[list[str]], texts: list[str], context: str) -> Verdict | Features:
    matches = [match for gold, text in zip(golds, texts, strict=True) if (match := Match.of(pair, gold, text))]
    if len(matches) > 1:
        matches.sort(key=lambda match: (match.whole, match.recall, len(match.found)), reverse=True)
    refusal = DIFFERS
    for match in matches:
        if matching.clashes(pair, match):
            refusal = CLASHES
        elif not matching.is_too_little(pair, match):
            return _weigh(pair, match, golds, context)
    return refusal


def _weigh(pair: Pair, match: Match, golds: list[list[str]], context: str) -> Verdict | Features:
    """The prediction has the gold answer's words. Does it give them as its answer?"""
    if copies(pair, match, context):
        return COPIES
    if denies(pair, match):
        return DENIES
    if lists_guesses(pair, match, set().union(*golds), context):
        return LISTS
    if choices.picks_other_option(pair, match):
        return DIFFERS
    if not match.missing:
        return HOLDS
    return ENOUGH if match.is_unspaced else Features.of(pair, match, len(set(map(tuple, golds))))


def _only_abstains(prediction: str, golds: list[str]) -> bool:
    """A reply may say what it does not know, and then answer all the same. A gold answer may read like a refusal."""
    if len(prediction) > _SHORT_REFUSAL or not abstains_in_words(prediction):
        return False
    reply = prediction.lower().strip().replace("sorry, but", "")
    goes_on = ". " in reply or " but " in reply
    return not goes_on and not any(gold.lower() in reply and abstains_in_words(gold) for gold in golds)
