"""Text as words that can be compared. Case, accents, endings and the ways to write a number are folded away.

A word that carries meaning becomes its stem in upper case, a number its digits, and a function word stays as it is.
In a script with no spaces, each character is a word.
"""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from itertools import chain, compress, count

from . import lexicon
from .lexicon import FUNCTION_WORDS, MARKS
from .numerals import read_digits, read_han

_THAI = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # with Lao, Burmese and Khmer
_UNSPACED = _THAI + "\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
UNSPACED, _LETTERED = re.compile(f"[{_UNSPACED}]"), re.compile(f"[{_THAI}]")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u00ad\u200b-\u200f\ufeff]")
_PLAIN = str.maketrans(
    dict(zip("’‘`´−–—‐‑。、।،؛•|łøđıŁØĐ", "''''-----.,.,;¶;lodiLOD", strict=True)) | {"æ": "ae", "œ": "oe", "⁄": "/"}
)
_PIECE = re.compile(
    r"(?P<number>(?:(?<![\w%.)-])-)?(?:\d+(?:[.,]\d+)*|(?<![\w.])\.\d+))(?:(?:st|nd|rd|th|'?s)\b)?"
    f"|(?P<han>[{''.join(lexicon.HAN_DIGITS | lexicon.HAN_SCALES)}]{{1,20}})"
    f"|{'|'.join(sorted(filter(UNSPACED.match, lexicon.ANY_LANGUAGE), key=len, reverse=True))}|[{_UNSPACED}]"
    rf"|(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0dff])+(?:\+\+?(?!\w)|#)?|[,;.:()¶?!%$€£&]"
)
_JOINED = re.compile(r"(?<=[a-z]{2})(?<!\bMac)(?=[A-Z][a-z])")  # "byJohn", as text copied from a page may have it
_DOTTED = re.compile(r"\b(?:[^\W\d_]\.){2,}|\b[^\W\d_]\.[^\W\d_]\b")
_CONTRACTION = re.compile(r"n't\b|'(?:s|m|re|ve|d|ll)\b|(?<=\bo)'")
_SUFFIX = re.compile(r"(?<=....)(?:ing|ed|ation|ion|ally|ly|al|ism|e|y)$|(?<=...)e$")
_FOREIGN_ENDING = re.compile(r"(?<=....)(?:e[nmrs]?|[ao]s?|s|ами|ями|ого|ом|ем|ой|ов|[аеиоуыьюя]{1,2})$")
_ARABIC_ARTICLE = re.compile("^[وبف]?ال(?=..)|^لل(?=..)")
_DOUBLED = re.compile(r"([^aeiou])(?=\1)(?<=...)")
_AMOUNT, _ROUND = re.compile(r"-?\d{1,15}(?:\.\d{1,9})?"), re.compile(r"(?:[2-9]|\d{2,15})0")
_CITATION = re.compile(r"(?<=.)\[\^?\d{1,2}\^?\]")
_DATE = re.compile(r"\b([12]\d)(\d\d)-(?:(0[1-9]|1[0-2])-(\d\d)|(\d\d))\b", re.ASCII)
_LINE_NUMBER = re.compile(r"^ *\d{1,2}[.)] ", re.MULTILINE)
_AFTER_PRONOUN = (lexicon.AUXILIARIES | lexicon.FRAME) - {"is", "was"}
_SPELLED = "~"  # marks a number in words until its neighbours are joined to it
_ALONE = {"A": "A", "Will": "WILL", "/": ";", "|": ";"}
_REMEMBERED = 1 << 16
_LOOK_AROUND = frozenset(
    {
        "a",
        "A",
        "i",
        "am",
        "may",
        "minus",
        *lexicon.SCALES,
        *(_SPELLED + digits for digits in lexicon.NUMBER_WORDS.values()),
    }
)


def fold(text: str) -> str:
    """With no accents and no typographic marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).translate(_PLAIN)
    return text


def is_number(word: str) -> bool:
    return word[-1].isdigit()


def _stem(word: str, language: str | None) -> str:
    if not word.isascii() or language not in (None, "en"):
        return _FOREIGN_ENDING.sub("", _ARABIC_ARTICLE.sub("", word)).upper()
    if len(word) > 3:
        if word.endswith(("ies", "ied")) and len(word) > 5:
            word = word[:-3] + "y"
        elif word[-1] == "s" and word[-2] not in "su":
            word = word[:-1]
        if word[-1] in "gdnylme":
            word = _SUFFIX.sub("", word)
        word = _DOUBLED.sub("", word).replace("ph", "f").replace("our", "or").replace("iz", "is").replace("y", "i")
    return word.upper()


def _in_full(date: re.Match[str]) -> str:
    """Of "2008-12-25" and "1979-80"."""
    century, year, month, day, last_year = date.groups()
    if month:
        return f"{day} {lexicon.MONTHS.split()[int(month) - 1]} {century}{year}"
    return f"{century}{year} {century}{last_year}" if last_year > year else date[0]


class _Reader(dict[str, tuple[str, ...]]):
    """From what stands between two spaces to its words. It remembers those that are short."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        self._glossary = lexicon.ENGLISH | lexicon.ANY_LANGUAGE | lexicon.BY_LANGUAGE.get(language or "", {})

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        found = self._read(chunk)
        if len(self) > _REMEMBERED:
            self.clear()
        if len(chunk) < 40:
            self[chunk] = found
        return found

    def _read(self, chunk: str) -> tuple[str, ...]:
        if chunk in _ALONE:
            return (_ALONE[chunk],)
        if chunk.isascii():
            if chunk.isalpha() and chunk[1:].islower():
                return self._meaning(chunk.lower())
            if len(chunk) > 7 and chunk[-1] in ".," and chunk[:-1].isalpha():
                return (*self[chunk[:-1]], chunk[-1])
        found: list[str] = []
        for piece in _PIECE.finditer(_plain(chunk)):
            if piece["number"]:
                found += read_digits(piece["number"], self._language)
            else:
                found += [read_han(piece[0])] if piece["han"] else self._meaning(piece[0])
        return tuple(found)

    def _meaning(self, word: str) -> tuple[str, ...]:
        if word in self._glossary:
            return tuple(map(self._single, self._glossary[word].split()))
        return (self._single(word),)

    def _single(self, word: str) -> str:
        if word in FUNCTION_WORDS or word in _LOOK_AROUND:
            return word
        if word in lexicon.NUMBER_WORDS:
            return _SPELLED + lexicon.NUMBER_WORDS[word]
        return _stem(word, self._language) if len(word) > 1 else word.upper()


_reader = cache(_Reader)


def _plain(chunk: str) -> str:
    """In lower case, and with no point that ends no sentence."""
    text = fold(chunk)
    if "." in text:
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text)
    if not text.isalpha():
        text = _DATE.sub(_in_full, _CITATION.sub(" ", text))
    if text.strip(".,;:()*\"'") == "US" or chunk.startswith("u.s."):
        text = text.lower().replace("usa", "us").replace("us", "usa")
    text = _JOINED.sub(" ", text).casefold()
    if "'" in text:
        text = text.replace("can't", "cannot").replace("won't", "will not")
        text = _CONTRACTION.sub(lambda short: " not" * (short[0] == "n't"), text)
    is_short_form = (len(text) == 2 and text[0].isalpha()) or text[:-1] in lexicon.ABBREVIATIONS
    return text[:-1] if text.endswith(".") and is_short_form else text


def words(text: str, language: str | None = None) -> list[str]:
    if "\n" in text:
        text = _LINE_NUMBER.sub("", text).replace("\n", " ¶ ")
    found = list(chain.from_iterable(map(_reader(language).__getitem__, text.split())))
    while found and found[-1] in MARKS:
        found.pop()
    return found if _LOOK_AROUND.isdisjoint(found) else _in_context(found)


def _in_context(found: list[str]) -> list[str]:
    """Reads the words whose neighbours decide: "twenty one", "1.5 million", "minus 5", "vitamin a", "Henry I"."""
    read: list[str] = []
    done = 0
    for place in list(compress(count(), map(_LOOK_AROUND.__contains__, found))):
        if found[place] not in _LOOK_AROUND:  # it has been given a minus sign
            continue
        read += found[done:place]
        word, done = found[place], place + 1
        before, after = read[-1] if read else ".", found[done] if done < len(found) else "."
        if word in ("a", "A"):
            follows_name = word == "A" and before not in FUNCTION_WORDS
            word = "A" if follows_name or after in MARKS or after in ("is", "was", "and", "or") else "a"
        elif word == "i":
            word = "1" if before not in FUNCTION_WORDS and after not in _AFTER_PRONOUN else word
        elif word == "am":
            word = "AM" if is_number(before) else word
        elif word == "may":
            word = "might" if after in ("be", "have", "not", "also") else "MAY"
        elif word in lexicon.SCALES:
            factor = Decimal(read.pop() if _AMOUNT.fullmatch(before) else 1)
            scale = lexicon.SCALES[word]
            smaller = factor % scale or factor  # the five of "two thousand five hundred"
            word = f"{(factor - smaller + smaller * scale).normalize():f}"
            if after == "and" and "".join(found[done + 1 : done + 2]).startswith(_SPELLED) and scale == 100:
                found[done], done = "hundred", done + 1
        elif word == "minus":
            if after.lstrip(_SPELLED)[0].isdigit():
                found[done] = "-" + after.lstrip(_SPELLED)
                continue
            word = "MINUS"
        else:
            word = word[1:]
            is_round = place and found[place - 1] in _LOOK_AROUND and _ROUND.fullmatch(before)
            if is_round and before.endswith("0" * len(word)):
                word = str(int(read.pop()) + int(word))
        read.append(word)
    return read + found[done:]


def stems(text: str) -> frozenset[str]:
    return frozenset(words(text))


def unmarked(found: Iterable[str]) -> list[str]:
    return [word for word in found if word not in MARKS]


def joined(found: Iterable[str]) -> str:
    """In a form in which `in` finds whole words."""
    return f" {' '.join(unmarked(found))} "


def size(found: Iterable[str]) -> float:
    """About how many English words would say as much."""
    text = "".join(counted := unmarked(found))
    if text.isascii():
        return len(counted)
    return len(counted) - 0.5 * len(UNSPACED.findall(text)) - 0.3 * len(_LETTERED.findall(text))
