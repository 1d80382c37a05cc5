"""Questions that hold their own answer: a choice between options, and yes or no."""

import re

from . import lexicon
from .lexicon import AUXILIARIES, FUNCTION_WORDS, NEGATIONS
from .matching import Match, Pair
from .words import fold, joined

_POLARITY = dict.fromkeys(lexicon.YES, True) | dict.fromkeys(lexicon.NO, False)
_POLAR = "|".join(sorted(_POLARITY, key=len, reverse=True))
_GOLD = re.compile(rf"({_POLAR})(?:[.!]?$|,)")
_LEAD = r"(?:^|[:\n,.]|\b(?:is|be|say|ist|es|est)\b|[是为])[\s*\"“']{0,4}"
_REPLY = re.compile(rf"{_LEAD}({_POLAR})(?=[*\"”']*(?:$|[.,;:!\n]| -| (?:it|he|she|they|there|you|the|is the)\b))")
_BOTH = re.compile(rf"\b({_POLAR})(?:\W{{1,4}}(?:or|and|maybe|\d)\b){{0,2}}\W{{1,4}}({_POLAR})\b(?! \w)")


def repeats(said: list[str], question: list[str]) -> bool:
    """Whether a reply is the question, or most of it."""
    return 2 < 0.7 * len(question) < len(said) <= len(question) and joined(said) in joined(question)


def without_question(pair: Pair) -> Pair:
    """Where the question holds the gold answer, to restate it is not to answer."""
    said = f" {' '.join(pair.said)} "
    for start in range(min(3, len(pair.question) - 2)):
        echo = f" {' '.join(pair.question[start:])} "
        if echo in said and (start == 0 or "or" in pair.asked):
            return pair.saying(said.replace(echo, " ").split())
    return pair


def picks_other_option(pair: Pair, match: Match) -> bool:
    """Of the options in "Which is older, X or Y?", a reply chooses the one that it names first."""
    if "or" not in pair.asked or not match.found <= pair.asked:
        return False
    content = [word for word in pair.question if word == "or" or word not in FUNCTION_WORDS]
    place, gold = content.index("or"), set(match.gold)
    options = set(content[max(0, place - 1) : place + 2]) - {"or"}
    if options.isdisjoint(gold):
        return False
    said = pair.said
    if "or" in pair.vocabulary and options <= pair.vocabulary:  # it restates the choice, and then makes it
        said = said[max(map(said.index, options)) + 1 :]
    return next((word for word in said if word in options or word in match.found), None) not in gold


def gold_polarity(gold: str) -> bool | None:
    """Whether a gold answer says yes, if it says yes or no."""
    found = _GOLD.match(fold(gold[:12]).strip().lower()) if len(gold) < 12 or "," in gold[:12] else None
    return _POLARITY[found[1]] if found else None


def polarity(pair: Pair, context: str) -> bool | None:
    """Whether a reply says yes, by that word or by restating the question. It is None for neither, and for both."""
    if len(context) > 20 and context[:100].strip() in pair.prediction:
        return None
    reply = fold(pair.prediction).strip().lower()
    if any(_POLARITY[one] != _POLARITY[other] for one, other in _BOTH.findall(reply)):
        return None
    if found := _REPLY.search(reply):
        return _POLARITY[found[1]]
    asked, said = pair.asked - FUNCTION_WORDS, pair.vocabulary - FUNCTION_WORDS
    is_question = (
        not pair.said or pair.said[0] in AUXILIARIES or "?" in reply or joined(pair.question) in joined(pair.said)
    )
    if is_question or not said or said != asked or NEGATIONS & pair.asked:
        return None
    return NEGATIONS.isdisjoint(pair.vocabulary)
