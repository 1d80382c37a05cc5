"""How much of a gold answer a prediction gives, and whether it says something else in its place."""

import itertools
import re
from operator import mul
from typing import NamedTuple

from . import lexicon
from .lexicon import FUNCTION_WORDS, MARKS
from .words import UNSPACED, is_number, stems, words

_VAGUE = stems(lexicon.VAGUE)
_GROUPS = {word: group for group in lexicon.CONTRASTS for word in stems(group)}
_ASIDE = re.compile(r"\(([^()]*)\)")
_ASKS_FOR_PERSON = frozenset({"who", "whom", "whose"})


class Pair(NamedTuple):
    """A prediction and its question, as `words` reads them."""

    said: list[str]
    vocabulary: set[str]  # of `said`
    question: list[str]
    asked: set[str]  # of `question`


class Match(NamedTuple):
    """A gold answer's key words are those that carry meaning and, if it has others, are not in the question."""

    recall: float  # the share of its key words that the prediction has
    found: set[str]
    missing: set[str]
    gold: list[str]
    text: str

    @classmethod
    def of(cls, pair: Pair, gold: list[str], text: str) -> "Match":
        content = set(gold) - FUNCTION_WORDS or set(gold) - MARKS - lexicon.ARTICLES
        key = content - pair.asked or content
        found = key & pair.vocabulary
        return cls(len(found) / len(key) if key else 0, found, key - found, gold, text)


class Features(NamedTuple):
    """Of a prediction that has only some of the key words."""

    bias: float
    recall: float
    precision: float  # the share of the prediction's own words that are key words
    adds_nothing: bool
    is_sentence: bool
    has_last_word: bool  # a surname, or the head of a phrase
    has_two_words: bool
    gold_is_name: bool
    replaces_word: bool  # "Emily Brontë" for "Anne Brontë"
    replaces_in_name: bool
    has_number: bool
    lacks_number: bool

    @classmethod
    def of(cls, pair: Pair, match: Match) -> "Features":
        own = pair.vocabulary - FUNCTION_WORDS - pair.asked - set(match.gold)
        last = next(word for word in reversed(match.gold) if word in match.found or word in match.missing)
        is_name = match.text.istitle() or not _ASKS_FOR_PERSON.isdisjoint(pair.question[:1])
        replaces = _replaces(pair, match, own)
        return cls(
            1,
            match.recall,
            len(match.found) / (len(match.found) + len(own)),
            not own,
            len(pair.said) > len(match.gold) + 5,
            last in match.found,
            len(match.found) > 1,
            is_name,
            replaces,
            replaces and is_name,
            any(map(is_number, match.found)),
            any(map(is_number, match.missing)),
        )

    def log_odds(self, weights: tuple[float, ...]) -> float:
        return sum(map(mul, self, weights))


def _replaces(pair: Pair, match: Match, own: set[str]) -> bool:
    """Whether, beside a key word, another word stands where a missing one should."""
    for step in (1, -1):
        gold, said = match.gold[::step], pair.said[::step]
        beside = {a: b for a, b in itertools.pairwise(gold) if a not in FUNCTION_WORDS and b in match.missing}
        for a, b in itertools.pairwise(said):
            if a in beside and b in own and not (b.startswith(beside[a][:3]) or beside[a].startswith(b[:3])):
                return True
    return False


def _kind(word: str) -> str | None:
    if is_number(word):
        return "year" if len(word) == 4 and "1000" <= word < "2100" and word.isdigit() else "number"
    return _GROUPS.get(word)


def clashes(pair: Pair, match: Match) -> bool:
    """Whether the prediction has another number, month, unit or direction near the words that it got right."""
    kinds = set(map(_kind, match.missing)) - {None}
    if not kinds:
        return False
    kinds_found, gold = set(map(_kind, match.found)), set(match.gold)
    if kinds & {"year", "number"} and not kinds_found & {"year", "number"} and len(match.found) < 2:
        return True
    return any(
        _kind(near) in kinds and near not in gold and near not in pair.asked
        for place, word in enumerate(pair.said)
        if word in match.found
        for near in pair.said[max(0, place - 3) : place + 4]
    )


def is_vague(match: Match) -> bool:
    return all(word in _VAGUE or word in FUNCTION_WORDS or (len(word) == 1 and word.isalpha()) for word in match.found)


def is_unspaced(match: Match) -> bool:
    return not match.text.isascii() and bool(UNSPACED.search(match.text))


def characters_match(pair: Pair, match: Match) -> bool:
    """Single characters are shared by chance, so in a script with no spaces neighbouring pairs are compared."""
    gold, said, asked = (
        set(zip(kept := [word for word in text if word not in FUNCTION_WORDS], kept[1:], strict=False))
        for text in (match.gold, pair.said, pair.question)
    )
    key = gold - asked or gold
    if not key:
        return not match.missing
    shared = len(key & said) / len(key)
    return shared >= 0.7 or (shared >= 0.4 and said - asked <= gold) or (shared >= 0.5 and not match.missing)


def readings(gold: str) -> list[str]:
    """ "Adenosine triphosphate (ATP)" is given by either of its parts."""
    if "(" not in gold:
        return [gold]
    return [gold, _ASIDE.sub(" ", gold), *(aside for aside in _ASIDE.findall(gold) if aside.isupper())]


def respelled(pair: Pair, gold: str, prediction: str, language: str | None) -> set[str]:
    """The prediction's words that give the gold answer as initials, in full, or with other spaces. Often none."""
    for short, long, is_gold in ((gold, prediction, True), (prediction, gold, False)):
        letters = short.removeprefix("the ").removeprefix("The ").replace(".", "")
        if 1 < len(letters) < 7 and letters.isalpha() and letters.isupper():
            spelled = r"\w+[ -](?:(?:of|and|for|the) ){0,2}".join(letters) + r"\w+"
            if full := re.search(rf"\b{spelled}" if is_gold else rf"^(?:[Tt]he )?{spelled}\W*$", long):
                return set(words(full[0], language)) - FUNCTION_WORDS - pair.asked if is_gold else pair.vocabulary
    return set()
