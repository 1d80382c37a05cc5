"""How much of a gold answer a prediction gives, and whether it says something else in its place."""

import math
from itertools import compress, count, pairwise
from operator import mul
from typing import NamedTuple

from . import lexicon
from .lexicon import FUNCTION_WORDS, MARKS
from .words import UNSPACED, is_number, joined, stems, unmarked, words

_TITLES = stems(lexicon.TITLES)
_VAGUE = stems(lexicon.VAGUE) | _TITLES | FUNCTION_WORDS
_GROUPS = {word: group for group in lexicon.CONTRASTS for word in stems(group)} | {"AM": "time", "PM": "time"}
_PARTS = stems("new north south east west")
_NUMBERS = frozenset({"year", "number"})
_ASKS_FOR_NUMBER = stems("when many much year date long old percent percentage number")
_MOST_GOLDS = 8  # few of the judged questions have more
_MENTIONS = 20  # of the gold answer in a prediction, beyond which none is looked at


class Pair(NamedTuple):
    """A prediction and its question, as `words` reads them."""

    prediction: str
    language: str | None
    said: list[str]
    vocabulary: set[str]  # of `said`
    question: list[str]
    asked: set[str]  # of `question`

    def saying(self, said: list[str]) -> "Pair":
        return self._replace(said=said, vocabulary=set(said))

    def places(self, wanted: set[str] | frozenset[str]) -> list[int]:
        return list(compress(count(), map(wanted.__contains__, self.said)))

    def capitalised(self) -> set[str]:
        """The words that may be names. In a reply that is all in lower case, any may be."""
        return self.vocabulary if self.prediction.islower() else _capitalised(self.prediction, self.language)


def _capitalised(text: str, language: str | None) -> set[str]:
    return set(words(" ".join(word for word in text.split() if not word.islower()), language))


class Match(NamedTuple):
    """A gold answer's key words are those that carry meaning and, if it has others, are not in the question."""

    text: str
    gold: list[str]
    found: set[str]  # the key words that stand together in the prediction
    missing: set[str]
    spans: list[tuple[int, int]]  # each place in the prediction that has them
    whole: bool  # those places have the gold answer word for word

    @classmethod
    def of(cls, pair: Pair, gold: list[str], text: str) -> "Match | None":
        content = set(gold) - FUNCTION_WORDS
        if not content and text.strip(" .") not in pair.prediction:  # "The Who" is not in every "who"
            return None
        key = content - pair.asked or content or set(gold) - MARKS
        if key.isdisjoint(pair.vocabulary):
            return None
        said, length = pair.said, len(gold)
        if key <= pair.vocabulary:
            starts = pair.places({gold[0]})[: _MENTIONS * 5]
            if spans := [(start, start + length) for start in starts if said[start : start + length] == gold]:
                return cls(text, gold, key, set(), spans[:_MENTIONS], True)
        runs: list[list[int]] = []
        for place in pair.places(key):
            if runs and place - runs[-1][-1] <= length + 3:
                runs[-1].append(place)
            else:
                runs.append([place])
        held = [{said[place] for place in run} for run in runs]
        found = max(held, key=len)
        spans = [(run[0], run[-1] + 1) for run, some in zip(runs, held, strict=True) if len(some) == len(found)]
        return cls(text, gold, found, key - found, spans[:_MENTIONS], False)

    @property
    def recall(self) -> float:
        return len(self.found) / (len(self.found) + len(self.missing))

    @property
    def is_unspaced(self) -> bool:
        return not self.text.isascii() and bool(UNSPACED.search(self.text))

    @property
    def is_name(self) -> bool:
        return all(not word.islower() or word in FUNCTION_WORDS for word in self.text.split())


class Features(NamedTuple):
    """Of a prediction that has only some of the key words."""

    bias: float
    recall: float
    recall_anywhere: float  # also of the key words that stand apart from the rest
    precision: float  # the share of the prediction's own words that are key words
    adds_nothing: bool
    is_sentence: bool
    has_two_words: bool
    replaces_word: bool  # "federal law" for "statutory law"
    log_golds: float  # the more gold answers there are, the likelier a word is shared by chance

    @classmethod
    def of(cls, pair: Pair, match: Match, golds: int) -> "Features":
        own, key = _own_words(pair, match), match.found | match.missing
        return cls(
            1,
            match.recall,
            len(key & pair.vocabulary) / len(key),
            len(match.found) / (len(match.found) + len(own)),
            not own,
            len(pair.said) > len(match.gold) + 5,
            len(match.found) > 1,
            bool(_replacements(pair, match)),
            math.log(min(golds, _MOST_GOLDS)),
        )

    def log_odds(self, weights: tuple[float, ...]) -> float:
        return sum(map(mul, self, weights))


def _own_words(pair: Pair, match: Match) -> set[str]:
    return (pair.vocabulary - FUNCTION_WORDS - pair.asked).difference(match.gold)


def _replacements(pair: Pair, match: Match) -> set[str]:
    """The words that stand beside the gold answer's where a missing one should. "Dave" may be short for "David"."""
    own, absent = _own_words(pair, match) - _TITLES, set(match.gold) - pair.vocabulary - FUNCTION_WORDS - _TITLES
    if not own or not absent:
        return set()
    found = set()
    start, end = match.spans[0]
    around = pair.said[max(0, start - 3) : end + 3]
    gold, said = ([word for word in text if word not in ("of", "the")] for text in (match.gold, around))
    for step in (1, -1):
        beside = {a for a, b in pairwise(gold[::step]) if b in absent and a not in FUNCTION_WORDS}
        found |= {b for a, b in pairwise(said[::step]) if a in beside and b in own}
    return {word for word in found if len(absent) > _MENTIONS or not any(_may_shorten(word, other) for other in absent)}


def _may_shorten(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long[0] in short if len(short) < 3 else long.startswith(short[:3])


def kind(word: str) -> str | None:
    if is_number(word):
        return "year" if len(word) == 4 and "1000" <= word < "2100" and word.isdigit() else "number"
    return _GROUPS.get(word)


def clashes(pair: Pair, match: Match) -> bool:
    """Whether the prediction has another number, month, unit, direction or name where the gold answer has one."""
    if match.whole:  # "New Mexico" is not "Mexico"
        is_new = "NEW" in pair.vocabulary and "NEW" not in pair.asked and f"New {match.text}" in pair.prediction
        return is_new and all(pair.said[start - 1 : start] == ["NEW"] for start, _ in match.spans)
    if len(match.gold) == 2 and not match.missing and all(map(is_number, match.gold)):  # "1-3" for "3-1"
        return joined(reversed(match.gold)) in joined(pair.said)
    if _renumbers(pair, match):
        return True
    absent = match.missing - pair.vocabulary
    if kinds := set(map(kind, absent)) - {None}:
        is_needed = len(match.found) < 2 or (match.is_name and "number" in kinds)  # as in "World War II"
        wants_number = len(match.gold) < 8 and (is_needed or not _ASKS_FOR_NUMBER.isdisjoint(pair.asked))
        if wants_number and kinds & _NUMBERS and not any(map(is_number, match.found)):
            return True
        nearby = [set(pair.said[max(0, start - 3) : end + 3]) - pair.asked for start, end in match.spans]
        if all(kinds.intersection(map(kind, near.difference(match.gold))) for near in nearby):
            return True
    if len(match.gold) > 4 or match.is_unspaced:
        return False
    others = {word for word in _replacements(pair, match) if not is_number(word)}
    if match.is_name:
        return bool(others) and not others.isdisjoint(pair.capitalised())
    return bool(others) and match.recall <= 0.5 and len(_own_words(pair, match)) == 1


def _renumbers(pair: Pair, match: Match) -> bool:
    """A number that the question has too is no key word, but "dock 7" is still not "dock 2"."""
    numbers = set(filter(is_number, pair.asked.intersection(match.gold)))
    for step in (1, -1) if numbers else ():
        for word, number in pairwise(match.gold[::step]):
            if word in match.found and number in numbers:
                beside = {b for a, b in pairwise(pair.said[::step]) if a == word and kind(b) == kind(number)}
                if beside and beside.isdisjoint(match.gold):
                    return True
    return False


def is_too_little(pair: Pair, match: Match) -> bool:
    """Whether the shared words are of a kind that is shared by chance."""
    if match.is_unspaced and not match.whole:
        return not _characters_match(pair, match)
    if match.found <= pair.asked and "or" not in pair.asked and _own_words(pair, match):
        return bool(match.missing) or all(_is_restated(pair, *span) for span in match.spans)
    if match.recall < 0.4 and _is_list(match.gold):
        return True
    is_one_of_many = len(match.found) == 1 and len(match.missing) > 2
    if is_one_of_many and _own_words(pair, match) and match.found.isdisjoint(_capitalised(match.text, pair.language)):
        return True
    if len(match.gold) == 2 and match.gold[0] in match.missing & _PARTS and match.text.istitle():
        return True  # "Virginia" is not "West Virginia"
    return bool(match.missing) and all(word in _VAGUE or (len(word) == 1 and word.isalpha()) for word in match.found)


def _is_list(gold: list[str]) -> bool:
    return "and" in gold and "," in gold and len(gold) < 4 * (gold.count(",") + 1)


def _is_restated(pair: Pair, start: int, end: int) -> bool:
    """Whether the question has these words, with the same two before or after them."""
    said, question = pair.said, joined(pair.question)
    stretches = unmarked(said[max(0, start - 2) : end]), unmarked(said[start : end + 2])
    return any(len(stretch) == end - start + 2 and joined(stretch) in question for stretch in stretches)


def _characters_match(pair: Pair, match: Match) -> bool:
    """In a script with no spaces, pairs of neighbouring characters stand in for words."""
    gold, said, asked = (
        set(pairwise(word for word in text if word not in FUNCTION_WORDS))
        for text in (match.gold, pair.said, pair.question)
    )
    key = gold - asked or gold
    if not key:
        return not match.missing
    shared = len(key & said) / len(key)
    return shared >= 0.7 or (shared >= 0.4 and said - asked <= gold) or (shared >= 0.5 and not match.missing)
