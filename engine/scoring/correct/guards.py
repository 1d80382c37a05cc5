"""Ways to hold the gold answer's words without giving it as the answer: to copy, to list guesses, and to deny."""

from functools import lru_cache
from itertools import groupby

from .lexicon import CLAUSE_WORDS, COPULAS, FUNCTION_WORDS, MARKS, NEGATIONS, PREPOSITIONS
from .matching import Match, Pair
from .words import is_number, size, stems, words

_LONG_STRETCH = 12  # words of the context beyond the gold answer
_LONG_SENTENCE = 40
_LONG_GUESS = 8
_SEPARATORS = frozenset({",", ";", ".", ":", "¶", "or", "and"})
_SENTENCE_ENDS = frozenset({".", "¶"})
_WRONG = stems("wrong incorrect false untrue")
_EXCLUDING = {
    ("other", "than"),
    *((*words(text),) for text in ("anything but", "everything but", "rather than", "instead of")),
}
_DOUBTS = NEGATIONS | _WRONG | {"than", "but", *words("instead")}
_PLACES = stems("where place city town location located venue born")


def _plain(found: list[str]) -> list[str]:
    return [word for word in found if word not in MARKS]


def _joined(found: list[str]) -> str:
    return f" {' '.join(_plain(found))} "


def _triples(found: list[str]) -> list[tuple[str, str, str]]:
    return list(zip(found, found[1:], found[2:], strict=False))


class _Context:
    def __init__(self, text: str, language: str | None) -> None:
        self.marked = words(text, language)
        self.words = _plain(self.marked)
        self.joined = f" {' '.join(self.words)} "
        self.triples = set(_triples(self.words))


_context = lru_cache(16)(_Context)


def without_question(pair: Pair) -> Pair:
    """Where the question holds the gold answer, to repeat it is not to answer."""
    said, question = " ".join(["", *pair.said, ""]), " ".join(["", *pair.question]).rstrip(" .") + " "
    if len(pair.question) < 3:
        return pair
    if len(pair.said) > 0.7 * len(pair.question) and _joined(pair.said) in _joined(pair.question):
        return pair._replace(said=[], vocabulary=set())
    rest = said.replace(question, " ").split()
    return pair._replace(said=rest, vocabulary=set(rest))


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
    if "or" in said[:-1] and options <= pair.vocabulary:  # it restates the choice, and then makes it
        said = said[max(map(said.index, options)) + 1 :]
    return next((word for word in said if word in options or word in match.found), None) not in gold


def copies(pair: Pair, match: Match, prediction: str, context: str, language: str | None) -> bool:
    if not context or len(pair.said) < len(match.gold) + 2:
        return False
    said = _plain(pair.said)
    extra = size(said) - size(match.gold)
    if extra < 2:
        return False
    # A short prediction is a copy only of the context's opening.
    source = _context(context if extra > _LONG_STRETCH else context[: 3 * len(prediction) + 20], language)
    triples = _triples(said)
    copied = sum(map(source.triples.__contains__, triples))
    if not copied or match.found.isdisjoint(source.words):
        return False
    whole = len(source.triples.intersection(triples)) >= 0.85 * len(source.triples)
    if (copied < 0.75 * len(triples) and not whole) or _answers_first(pair, match, source):
        return False
    if whole:
        return size(source.words) - size(match.gold) >= 2
    opens = tuple(source.words[:3]) in triples[:6]
    if extra <= _LONG_STRETCH:
        return opens and extra >= 4 and copied >= len(triples) - 1
    return opens or not _is_evidence(pair, said, source)


def _answers_first(pair: Pair, match: Match, source: _Context) -> bool:
    """Whether the reply gives the answer in its own words, and only then quotes."""
    end = next((place for place, word in enumerate(pair.said) if word in _SENTENCE_ENDS), 0)
    first = pair.said[:end]
    return (
        match.found <= set(first)
        and end < len(pair.said) / 2
        and not source.joined.startswith(_joined(first))
        and (set(first) - FUNCTION_WORDS - pair.asked <= set(match.gold) and end + 1 < len(pair.said))
    )


def _is_evidence(pair: Pair, said: list[str], source: _Context) -> bool:
    """Whether the reply is the one sentence of the context that speaks of what was asked."""
    asked = pair.asked - FUNCTION_WORDS
    if size(said) > min(_LONG_SENTENCE, size(source.words) / 2) or 2 * len(asked & pair.vocabulary) < len(asked):
        return False
    joined = _joined(said)
    sentences = (_plain(list(part)) for ends, part in groupby(source.marked, _SENTENCE_ENDS.__contains__) if not ends)
    return any(len(part) >= 0.75 * len(said) and joined.endswith(_joined(part)) for part in sentences)


def _spans(pair: Pair, match: Match) -> list[tuple[int, int]]:
    """Where the prediction has the gold answer: whole if it does, or else each key word."""
    said, gold = pair.said, match.gold
    while len(gold) > 1 and gold[-1] in MARKS:
        gold = gold[:-1]
    places = [place for place, word in enumerate(said) if word == gold[0]][:20]
    whole = [(place, place + len(gold)) for place in places if said[place : place + len(gold)] == gold]
    if whole:
        return whole
    runs, end = [], -9
    for place in (place for place, word in enumerate(said) if word in match.found):
        runs.append((runs.pop()[0] if place - end < 3 else place, end := place + 1))
    return runs[:20]


def denies(pair: Pair, match: Match) -> bool:
    """Whether each mention of the gold answer is negated."""
    if _DOUBTS.isdisjoint(pair.vocabulary):
        return False
    whole = _joined(match.gold) in _joined(pair.said)
    if not whole and not NEGATIONS.isdisjoint(match.gold):
        return False
    return all(
        _denied_before(pair, pair.said[max(0, start - 12) : start]) or _denied_after(pair, pair.said[end : end + 12])
        for start, end in _spans(pair, match)
    )


def _denied_before(pair: Pair, before: list[str]) -> bool:
    restates, after = not NEGATIONS.isdisjoint(pair.asked), ""
    for word in reversed(before):
        if word in NEGATIONS or (word, after) in _EXCLUDING or (word in _WRONG and after in ("to", "that")):
            return not (word == "no" and after in ("other", "than"))
        ends_clause = after in ("but", "and", "because", "which", "who", "when") or (word in MARKS and word != ":")
        if ends_clause or (restates and (word in COPULAS or word not in FUNCTION_WORDS)):
            return False
        if word not in FUNCTION_WORDS and word not in pair.asked:
            return False
        after = word
    return False


def _denied_after(pair: Pair, after: list[str]) -> bool:
    """As in "X is not the answer", "X is wrong" and "X? No"."""
    if after[:2] == [".", "no"] and (len(after) == 2 or after[2] in MARKS):
        return True
    clause = next((after[:place] for place, word in enumerate(after) if word in MARKS or word == "but"), after)
    if not clause or clause[0] not in CLAUSE_WORDS | {"not"}:
        return False
    rest = set(clause) - FUNCTION_WORDS
    if "not" not in clause[:4]:
        return bool(rest) and rest <= _WRONG
    return not rest or (rest <= pair.asked | {"1"} and NEGATIONS.isdisjoint(pair.asked))


def lists_guesses(pair: Pair, match: Match, golds: set[str], context: str, language: str | None) -> bool:
    """Whether the gold answer is one item among rivals. `golds` has the words of all gold answers."""
    if _SEPARATORS.isdisjoint(pair.said[:-1]):
        return False
    own = pair.vocabulary - FUNCTION_WORDS - golds
    if not own:
        return False
    asked = pair.asked - FUNCTION_WORDS - golds
    restated = len(asked & pair.vocabulary)
    if "or" not in pair.vocabulary and not context and restated >= 3 and "¶" not in pair.vocabulary:
        return False
    start, end = _spans(pair, match)[0]
    said = [*pair.said[:start], "", *pair.said[end:]]  # the gold answer is one word, whatever marks it has
    items, joints = [[]], [""]  # type: list[list[str]], list[str]
    for word in said:
        if word not in _SEPARATORS:
            items[-1].append(word)
        elif items[-1]:
            items.append([])
            joints.append(word)
        elif word in ("or", "and"):
            joints[-1] = word
    home = next(place for place, item in enumerate(items) if "" in item)
    others = [(place, item) for place, item in enumerate(items) if place != home and not own.isdisjoint(item)]
    if not others:
        return False
    bare = len(own.intersection(items[home]) - asked) < 2
    rivals = {place for place, item in others if _is_guess(item, place == 0, asked)}
    source = _context(context, language) if context and (len(others) > 1 or "or" in joints) else None
    if source and match.found.isdisjoint(source.words):
        source = None
    if source and _joined(pair.said).strip() in source.joined and "or" not in joints:
        return False
    if _offers_choice(items, joints, home, rivals, own, asked):
        return True
    if not bare or len(others) < 2:
        return False
    is_alone = FUNCTION_WORDS.issuperset(set(items[home]) - golds - {""})
    if source and is_alone and all(_joined(item) in source.joined for _, item in others):
        rivals = {place for place, _ in others}
    elif _is_address(pair, others, joints):
        return False
    prose = [item for place, item in enumerate(items) if place not in rivals and not asked.isdisjoint(item)]
    in_sentence = any(len(asked.intersection(item)) > 1 or not COPULAS.isdisjoint(item) for item in prose)
    if in_sentence and not (
        source
        and all(_joined(items[place]) in source.joined for place in rivals)
        and {home - 1, home + 1} & rivals
        and is_alone
    ):
        return False
    return (len(rivals) >= 2 and 2 * len(rivals) > len(others)) or (
        is_alone and len(rivals) >= 1 and len(others) <= 4 and not prose and _short(others)
    )


def _short(others: list[tuple[int, list[str]]]) -> bool:
    return all(item[0] not in CLAUSE_WORDS and size(item) < 5 for _, item in others)


def _is_guess(item: list[str], is_first: bool, asked: set[str]) -> bool:
    """Whether an item is a bare phrase, and no clause. The first may follow words such as "It could be"."""
    if is_first:
        item = item[next(place for place, word in enumerate(item) if word not in FUNCTION_WORDS) :]
    if item[0] in PREPOSITIONS or size(item) > _LONG_GUESS or not CLAUSE_WORDS.isdisjoint(item):
        return False
    return len(asked.intersection(item)) < 2


def _offers_choice(
    items: list[list[str]], joints: list[str], home: int, rivals: set[int], own: set[str], asked: set[str]
) -> bool:
    """Whether "or" joins the gold answer to a rival, directly or at the end of a series."""
    if "or" not in joints or sum(joint == "." for joint in joints[:-1]) > 1:
        return False
    item = items[home]
    before, after = item[: item.index("")], item[item.index("") + 1 :]
    if joints[home] == "or" and own.isdisjoint(before) and not own.isdisjoint(items[home - 1][-3:]):
        return True
    if not own.isdisjoint(after):
        return False
    for place in range(home + 1, len(items)):
        if joints[place] == "or":
            return not own.isdisjoint(items[place]) and not _OPEN_ENDED.intersection(items[place][:1])
        if joints[place] not in (",", ";", "and") or place not in rivals:
            break
    return False


_OPEN_ENDED = stems("more less fewer older younger higher lower later earlier above below so greater")


def _is_address(pair: Pair, others: list[tuple[int, list[str]]], joints: list[str]) -> bool:
    """As in "Orlando, Florida, United States"."""
    return (
        len(others) == 2
        and not _PLACES.isdisjoint(pair.asked)
        and set(joints[1:]) <= {",", "."}
        and all(len(item) < 4 and not any(map(is_number, item)) for _, item in others)
    )
