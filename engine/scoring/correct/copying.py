"""Whether a prediction holds the gold answer only because it copies the context."""

from functools import lru_cache
from itertools import groupby

from .lexicon import FUNCTION_WORDS
from .matching import Match, Pair
from .words import joined, size, unmarked, words

_LONG_STRETCH = 12  # words beyond the gold answer
_LONG_OPENING = 4
_LONG_SENTENCE = 40
_SENTENCE_ENDS = frozenset({".", "¶"})


def _triples(found: list[str]) -> list[tuple[str, str, str]]:
    return list(zip(found, found[1:], found[2:], strict=False))


class Context:
    def __init__(self, text: str, language: str | None) -> None:
        self.marked = words(text, language)
        self.words = unmarked(self.marked)
        self.joined = f" {' '.join(self.words)} "
        self.vocabulary = set(self.words)


read_context = lru_cache(8)(Context)


def copies(pair: Pair, match: Match, context: str) -> bool:
    if not context or len(pair.said) < len(match.gold) + 2:
        return False
    said, text = unmarked(pair.said), pair.prediction
    extra = size(said) - size(match.gold)
    if extra <= _LONG_STRETCH:  # then it is a copy only of the context's opening, and a glance shows that most are not
        context = context[: 2 * len(text) + 20]
        if not any(text[len(text) * fifth // 5 :][:5].lower() in context.lower() for fifth in (2, 3, 4)):
            return False
    source = read_context(context, pair.language)
    if match.found.isdisjoint(source.vocabulary) or not (triples := _triples(said)):
        return False
    original = set(_triples(source.words))
    copied = sum(map(original.__contains__, triples))
    is_whole = len(original.intersection(triples)) >= 0.85 * len(original) > 0
    if (copied < 0.75 * len(triples) and not is_whole) or _answers_first(pair, match, source):
        return False
    if is_whole:
        return size(source.words) - size(match.gold) >= 1.5
    if (pair.vocabulary - FUNCTION_WORDS - pair.asked).issubset(match.gold):  # it only restates the question
        return False
    opens = tuple(source.words[:3]) in triples[:6]
    if extra <= _LONG_STRETCH:
        return opens and extra >= _LONG_OPENING and copied >= len(triples) - 1
    return opens or not _is_evidence(pair, said, source)


def _answers_first(pair: Pair, match: Match, source: Context) -> bool:
    """Whether the reply gives the answer in a sentence of its own, and only then quotes."""
    first = pair.said[: next(iter(pair.places(_SENTENCE_ENDS)), 0)]
    is_bare = (set(first) - FUNCTION_WORDS - pair.asked).issubset(match.gold)
    return (
        is_bare
        and match.found.issubset(first)
        and joined(pair.said[len(first) - 1 : len(first) + 4]) not in source.joined
    )


def _is_evidence(pair: Pair, said: list[str], source: Context) -> bool:
    """Whether the reply is one sentence, picked from a longer context, that speaks of what was asked."""
    asked = pair.asked - FUNCTION_WORDS
    if size(said) > min(_LONG_SENTENCE, size(source.words) / 3) or 2 * len(asked & pair.vocabulary) < len(asked):
        return False
    reply = joined(said)
    sentences = (unmarked(part) for ends, part in groupby(source.marked, _SENTENCE_ENDS.__contains__) if not ends)
    return any(len(part) >= len(said) - 4 and reply.endswith(joined(part)) for part in sentences)
