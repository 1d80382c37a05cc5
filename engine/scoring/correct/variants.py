"""Other forms of a gold answer: its parts, its initials, other spacing, a related word, a year of its decade."""

import re
from os.path import commonprefix

from .lexicon import FUNCTION_WORDS

_ASIDE = re.compile(r"\(([^()]*)\)")
_ENDING = re.compile("|A|O|I|N|AN|IAN|IC|ER|IST|ISH|ES|NES|ON|UM|US|IV|UR|OR")  # of a stem
_CAPITALS = re.compile(r"\b[A-Z]{2,6}\b")
_NAME = re.compile(r"\b[A-Z][a-z]+(?:(?: of| and| for| the){0,2}[ -][A-Z][a-z]+){1,5}")
_RUN_ON_BEFORE = re.compile(r"\b(?:the|by|is|was|are|of|as|and|called)$")
_RUN_ON_AFTER = re.compile(r"(?:in|is|was|are|of|and|on|by|from|for|who|at|with|which|has|that|to)\b")
_PERIOD = re.compile(r"(?:in )?(?:the )?(?:(\d{3})0'?s|(\d\d)(?:st|nd|rd|th)[ -]century)", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\d,.])([12]\d{3})(?:[1-5]{1,3}(?=\.(?!\d)))?(?![\d,]\d|\d| ?B\.?C)")
_RANGE = re.compile(r"(\d{1,3}(?:\.\d+)?) ?(?:[-–]|to) ?(\d{1,3}(?:\.\d+)?)( [a-z]+)")
_MOST_KIN = 10  # words of the gold answers that begin alike
_LONGEST = 60  # characters of a gold answer that has variants
_PROSE = 40  # characters of a reply that may have footnotes


def readings(gold: str) -> list[str]:
    """Either part of "adenosine triphosphate (ATP)" gives it."""
    if "(" not in gold:
        return [gold]
    return [gold, _ASIDE.sub(" ", gold), *(aside for aside in _ASIDE.findall(gold) if aside.isupper())]


def related(said: set[str], gold: set[str]) -> dict[str, str]:
    """Each word that stands for one of the gold answer, as "Moroccan" does for "Morocco"."""
    wanted: dict[str, list[str]] = {}
    for word in sorted(gold - said):  # a set's order differs between processes, and verdicts must not
        if len(word) > 3 and word.isupper():
            wanted.setdefault(word[:3], []).append(word)
    candidates = ((word, other) for word in said - gold for other in wanted.get(word[:3], ())[:_MOST_KIN])
    return {word: other for word, other in candidates if _akin(word, other)}


def _akin(one: str, other: str) -> bool:
    shared = len(commonprefix((one, other)))  # noqa: RUF071
    short, long = sorted((one[shared:], other[shared:]), key=len)
    if (short, long) in (("", "A"), ("", "O"), ("A", "O")):  # "Paula" is not "Paul"
        return shared > 7
    if shared > 3 and _ENDING.fullmatch(short) and _ENDING.fullmatch(long):
        return shared > 4 or len(long) > 2
    return bool(short) and long[1:] == short and shared + len(short) > 5  # a letter left out


def restated(prediction: str, golds: list[str]) -> str:
    """The prediction, with a gold answer in the place of a variant of it. It is unchanged if it has none."""
    lowered = prediction.lower()
    squeezed = lowered.replace(" ", "").replace("-", "")
    capitals = _CAPITALS.findall(prediction) if len(prediction) < _PROSE else ()
    for gold in golds:
        if len(gold) > _LONGEST:
            continue
        letters = gold.lower().removeprefix("the ").replace(" ", "").replace("-", "")
        span = None
        if letters.isalpha():
            if len(letters) > 2 and letters in squeezed and len(lowered) == len(prediction):
                span = _respaced(prediction, lowered, letters)
            elif len(letters) < 7 and gold.isupper():
                span = _spelled_out(prediction, letters)
            elif capitals and " " in gold and (initials := _initials(gold).upper()) in capitals:
                span = (start := prediction.index(initials)), start + len(initials)
        elif len(gold) < 20:
            span = _year(prediction, gold) or _in_range(prediction, gold)
        if span:
            return f"{prediction[: span[0]]} {gold} {prediction[span[1] :]}"
    return prediction


def _initials(name: str) -> str:
    return "".join(word[0] for word in name.lower().replace("-", " ").split() if word not in FUNCTION_WORDS)


def _spelled_out(prediction: str, letters: str) -> tuple[int, int] | None:
    if len(letters) < 3 and len(prediction) > _PROSE:
        return None
    return next((name.span() for name in _NAME.finditer(prediction) if _initials(name[0]) == letters), None)


def _respaced(prediction: str, lowered: str, letters: str) -> tuple[int, int] | None:
    """As "Samudra Gupta" for "Samudragupta". Text copied from a page may also run on: "byAceon"."""
    kept = [place for place, character in enumerate(lowered) if character not in " -"]
    first = lowered.replace(" ", "").replace("-", "").index(letters)
    start, end = kept[first], kept[first + len(letters) - 1] + 1
    opens, closes = not lowered[start - 1 : start].isalpha(), not lowered[end : end + 1].isalpha()
    if opens and closes:
        return (start, end) if len(letters) > 5 else None
    if not opens and prediction[start].isupper() and prediction[start - 1].islower():
        return (start, end) if closes or len(letters) > 5 or _RUN_ON_AFTER.match(lowered, end) else None
    opens = opens or bool(_RUN_ON_BEFORE.search(lowered, max(0, start - 8), start))
    closes = closes or bool(_RUN_ON_AFTER.match(lowered, end))
    return (start, end) if opens and closes and len(letters) > 6 and len(prediction) > _PROSE else None


def _in_range(prediction: str, gold: str) -> tuple[int, int] | None:
    """As "11.3 years" for "10-12 years"."""
    if bounds := _RANGE.fullmatch(gold):
        given = re.search(rf"(?<![\d.,–-])(?<!to )(\d+(?:\.\d+)?){bounds[3]}", prediction)
        if given and float(bounds[1]) < float(given[1]) < float(bounds[2]):
            return given.span()
    return None


def _year(prediction: str, gold: str) -> tuple[int, int] | None:
    """A year of the gold decade or century, or the gold year with a footnote's number on its end, as in "19711."."""
    if period := _PERIOD.fullmatch(gold):
        opening = period[1] or str(int(period[2]) - 1)
        first = _YEAR.search(prediction)
        return first.span() if first and len(opening) > 1 and first[1].startswith(opening) else None
    if len(prediction) > _PROSE and len(gold) == 4 and gold in prediction:
        return next((found.span() for found in _YEAR.finditer(prediction) if found[1] == gold), None)
    return None
