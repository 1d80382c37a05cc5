"""Whether a prediction names the gold answer only to deny it."""

from .lexicon import CLAUSE_WORDS, COPULAS, FUNCTION_WORDS, MARKS, NEGATIONS
from .matching import Match, Pair
from .words import stems, words

_REACH = 20  # words on either side
_WRONG = stems("wrong incorrect false untrue")
_EXCLUDING = {tuple(words(text)) for text in ("anything but", "anyone but", "other than", "rather than", "instead of")}
_DOUBTS = NEGATIONS | _WRONG | {first for first, _ in _EXCLUDING}
_AFTER_VERB = ("by", "in", "at")  # "not written by X"
_NEW_CLAUSE = (MARKS - {":"}) | {"but", "and", "because", "although", "however", "only", "just"}


def denies(pair: Pair, match: Match) -> bool:
    said = pair.said
    if not match.whole and not NEGATIONS.isdisjoint(match.gold):  # "guilty" for "not guilty"
        return NEGATIONS.isdisjoint(said) and NEGATIONS.isdisjoint(pair.asked) and not match.missing
    return not _DOUBTS.isdisjoint(pair.vocabulary) and all(
        _denied_before(pair, said[max(0, start - _REACH) : start], match)
        or _denied_after(pair, said[end : end + _REACH])
        for start, end in match.spans
    )


def _denied_before(pair: Pair, before: list[str], match: Match) -> bool:
    """As in "not X" and "I don't think that the capital is X". A "not" may also be the question's own."""
    may_be_restated, after = not NEGATIONS.isdisjoint(pair.asked), ""
    if before[-2:] == ["no", ":"] or before[-3:] in (["no", "other", "than"], [*words("none"), "other", "than"]):
        return False
    for word in reversed(before):
        if word in NEGATIONS or (word, after) in _EXCLUDING or (word in _WRONG and after in ("to", "that")):
            return (word, after) != ("no", "") or not match.gold[0].isdigit()  # "No 5" is a number
        if word in _NEW_CLAUSE and not (word == "but" and before[-2:-1] != ["not"] and not after):
            return False
        if word in FUNCTION_WORDS:
            if may_be_restated and word in COPULAS:
                return False
        elif may_be_restated or not (word in pair.asked or word in match.gold or after in _AFTER_VERB):
            return False
        after = word
    return False


def _denied_after(pair: Pair, after: list[str]) -> bool:
    """As in "X is not the answer", "X is wrong" and "X? No"."""
    if after == [".", "no"]:
        return True
    if len(after) > 1 and after[0] in MARKS and after[1] in COPULAS:
        after = after[1:]
    clause = next((after[:place] for place, word in enumerate(after) if word in MARKS or word == "but"), after)
    if not clause or (clause[0] not in CLAUSE_WORDS and clause[0] != "not"):
        return False
    rest = set(clause) - FUNCTION_WORDS
    if "not" not in clause[:4]:
        return bool(rest) and rest <= _WRONG
    restates = len(rest - pair.asked) <= min(1, len(rest & pair.asked)) and NEGATIONS.isdisjoint(pair.asked)
    return rest <= {"1"} or restates
