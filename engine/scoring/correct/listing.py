"""Whether the gold answer is only one guess in a list."""

from itertools import pairwise
from typing import NamedTuple

from .copying import Context, read_context
from .lexicon import CLAUSE_WORDS, FUNCTION_WORDS, MONTHS, NEGATIONS, PREPOSITIONS
from .matching import Match, Pair, kind
from .words import is_number, joined, size, stems

_GOLD = "…"  # stands for the gold answer, whatever commas it has
_JOINTS = frozenset({",", ";", ":", "¶", "or", "and"})
_SEPARATORS = _JOINTS | {"."}
_LONG_GUESS = 8  # words
_MOST_ITEMS = 50  # that are looked up in the context
_OPEN_ENDED = stems("so more less fewer older younger higher lower later earlier above below over under greater")
_MONTHS = stems(MONTHS)
_PLACES = stems("where place city town location located venue born")


class _Item(NamedTuple):
    joint: str  # the separator before it
    words: list[str]
    own: set[str]  # those that carry meaning and are in no gold answer

    @property
    def is_phrase(self) -> bool:
        """It could be an answer, and is no clause about one."""
        found = self.words
        return CLAUSE_WORDS.isdisjoint(found) and found[0] not in NEGATIONS and size(found) <= _LONG_GUESS

    def restates(self, asked: set[str]) -> bool:
        shared = len(self.own & asked)
        return shared > 0 and len(self.words) > 2 and (not self.is_phrase or (shared > 1 and 2 * shared > len(asked)))


def _items(said: list[str], own: set[str]) -> list[_Item]:
    parts: list[list[str]] = [[""]]
    for word in said:
        if word not in _SEPARATORS:
            parts[-1].append(word)
        elif len(parts[-1]) > 1:
            parts.append([word])
        elif word in ("or", "and") and parts[-1][0] != "or":
            parts[-1][0] = word
    first = parts[0]
    del first[1 : next((place for place, word in enumerate(first) if place and word not in FUNCTION_WORDS), 1)]
    return [_Item(part[0], part[1:], own.intersection(part)) for part in parts if len(part) > 1]


def lists_guesses(pair: Pair, match: Match, golds: set[str], context: str) -> bool:
    """`golds` has the words of all gold answers: to list those is no guess."""
    said, (start, end) = pair.said, match.spans[0]
    if len(match.gold) == 1 and is_number(match.gold[0]) and _is_row_of_numbers(pair, match, golds):
        return True
    if _SEPARATORS.isdisjoint(said):
        return len(said) > len(match.gold) + 4 and _is_heap(pair, match, golds, context)
    if start > 3 and _JOINTS.isdisjoint(said[start - 3 : end + 4]):
        return False
    has_clause = not CLAUSE_WORDS.isdisjoint(said)
    if has_clause and not context and "or" not in said and "." in said and len(pair.asked & pair.vocabulary) > 3:
        return False  # several sentences on the question
    if not has_clause:  # the gold answer may also be part of an earlier guess
        edges = {-1, len(said), *pair.places(_SEPARATORS)}
        start, end = max(match.spans, key=lambda span: span[0] - 1 in edges and span[1] in edges)
    own, asked = pair.vocabulary - FUNCTION_WORDS - golds, pair.asked - FUNCTION_WORDS - golds
    if not own:
        return False
    items = _items([*said[:start], _GOLD, *said[end:]], own)
    home = next(item for item in items if _GOLD in item.words)
    has_heading = len(items) > 1 and (items[1].joint == ":" or FUNCTION_WORDS.issuperset(items[0].words))
    rest = [item for item in items[has_heading:] if item is not home and not golds.issuperset(item.words)]
    rival = _alternative(items, items.index(home))
    is_many = len(rest) >= max(2, (len(items) - has_heading) / 2)
    is_two = len(items) == 2 and len(rest) == 1 and len(rest[0].words) <= _LONG_GUESS and bool(context)
    if not rival and not is_two and (not is_many or _adds_details(items, rest)):
        return False
    source = _source(pair, match, context)
    if source and joined(said) in source.joined:
        return False
    in_sentence = any(item.restates(asked) for item in items)
    if rival and (not in_sentence or _is_distinct(pair, rival, source)):
        return True
    series = _Series(pair, match, source, items, home, rest[:_MOST_ITEMS])
    if is_two:
        return not in_sentence and series.of_two()
    return is_many and (series.in_sentence(asked) if in_sentence else series.bare())


class _Series(NamedTuple):
    pair: Pair
    match: Match
    source: Context | None
    items: list[_Item]
    home: _Item  # has the gold answer
    rest: list[_Item]  # those that are no gold answers

    def bare(self) -> bool:
        """Whether a reply that does not restate the question is a list of guesses."""
        quoted, rest, match = self._quoted(), self.rest, self.match
        if self._is_address():
            return len(quoted) == 2 and not self._stands_so_in_context()
        if len(quoted) >= 0.75 * len(rest):
            return True
        is_description = len(match.found) > 1 and not match.is_name and not any(map(is_number, match.found))
        if is_description and self.items[-1].joint == "and" and not self.source:
            return False
        guesses = [item for item in rest if item.own and item.is_phrase]
        return len(guesses) >= max(2, len(rest) / 2) and len(self.home.own) < 2

    def of_two(self) -> bool:
        """Whether the other item is a guess from elsewhere in the context, and no gloss or part of an address."""
        other, gold, joint = self.rest[0], self.match.gold, self.items[1].joint
        if self.home.own or not other.own or not self._quoted() or joint in (":", "."):
            return False
        is_name = self.match.is_name and other.own <= self.pair.capitalised()
        if joint == "and":
            return is_name
        is_address = is_name and not _PLACES.isdisjoint(self.pair.asked) and not any(map(is_number, other.own))
        is_date = not _MONTHS.isdisjoint(gold + other.words) and all(map(kind, other.own.union(gold)))
        return joint != "," or not (is_address or is_date or other.words[0] in FUNCTION_WORDS)

    def in_sentence(self, asked: set[str]) -> bool:
        """A sentence has commas for other reasons too, so it takes phrases of the context, or a run of names."""
        quoted, rest = self._quoted(), self.rest
        if len(quoted) == len(rest) and not self.home.own and not self._is_address():
            return True
        guesses = [item for item in quoted if item.own - asked and item.is_phrase]
        if len(guesses) >= max(2, len(rest) - 2) and not self.home.own - asked:
            return not self._stands_so_in_context()
        if not self.match.is_name or not _PLACES.isdisjoint(self.pair.asked) or any(map(is_number, self.match.gold)):
            return False
        names = self.pair.capitalised() - FUNCTION_WORDS | {_GOLD}
        first, *others = self.items
        return first.words[-1] in names and all(item.joint == "," and names.issuperset(item.words) for item in others)

    def _quoted(self) -> list[_Item]:
        return [item for item in self.rest if self.source and joined(item.words) in self.source.joined]

    def _is_address(self) -> bool:
        """As in "Orlando, Florida, United States"."""
        is_short = all(len(item.words) < 4 and item.joint in ("", ",") for item in self.rest)
        return len(self.rest) == 2 and is_short and not _PLACES.isdisjoint(self.pair.asked)

    def _stands_so_in_context(self) -> bool:
        """Whether the context too has the gold answer beside one of its neighbours."""
        place, gold = self.items.index(self.home), joined(self.match.gold)
        pairs = pairwise(self.items[max(0, place - 1) : place + 2])
        texts = (joined(first.words + second.words).replace(f" {_GOLD} ", gold) for first, second in pairs)
        return self.source is not None and any(text in self.source.joined for text in texts)


def _adds_details(items: list[_Item], rest: list[_Item]) -> bool:
    """As in "In 1889, by Eiffel, in Paris", and in a form whose first field is the answer."""
    is_form = items[0].words == ["answer"] and len(items) > 3 and items[1].joint == items[3].joint == ":"
    openings = {item.words[0] for item in rest}
    return is_form or (len(openings) > 1 and openings <= PREPOSITIONS)


def _is_row_of_numbers(pair: Pair, match: Match, golds: set[str]) -> bool:
    own = pair.vocabulary - FUNCTION_WORDS - golds - pair.asked
    others = {word for word in own if kind(word) == kind(match.gold[0])}
    if not others or any(len(word) > 1 for word in own - others):
        return False
    return len(others) > 1 or (len(pair.said) == 3 and pair.said[1] in (",", ";", "¶"))


def _source(pair: Pair, match: Match, context: str) -> Context | None:
    """A context that lacks the answer can tell nothing."""
    source = read_context(context, pair.language) if context else None
    return source if source and not match.found.isdisjoint(source.vocabulary) else None


def _is_heap(pair: Pair, match: Match, golds: set[str], context: str) -> bool:
    """Words from here and there in the context, with nothing to join them."""
    own = pair.vocabulary - FUNCTION_WORDS - golds - pair.asked
    if len(own) < 5 or 4 * len(pair.places(FUNCTION_WORDS)) > len(pair.said) or not CLAUSE_WORDS.isdisjoint(pair.said):
        return False
    source = None if match.is_unspaced else _source(pair, match, context)
    return source is not None and own <= source.vocabulary and joined(pair.said) not in source.joined


def _alternative(items: list[_Item], place: int) -> set[str]:
    """The words that "or" sets against the gold answer, directly or at the end of a series."""
    joint, found, own = items[place]
    if joint == "or" and place and own.isdisjoint(found[: found.index(_GOLD)]):
        before = items[place - 1]
        return before.own.intersection(before.words[-2:]) or before.own
    if own.isdisjoint(found[found.index(_GOLD) :]):
        for item in items[place + 1 :]:
            if item.joint == "or" and item.own and item.words[0] not in _OPEN_ENDED:
                return item.own.intersection(item.words[:3]) or item.own
            if item.joint in (".", ":", "¶") or not (item.is_phrase or item.joint == "or"):
                break
    return set()


def _is_distinct(pair: Pair, rival: set[str], source: Context | None) -> bool:
    """In a sentence, "or" may give a synonym. A name, a number or a phrase of the context is another answer."""
    if (source and rival <= source.vocabulary) or any(map(is_number, rival)):
        return True
    return not rival.isdisjoint(pair.capitalised())
