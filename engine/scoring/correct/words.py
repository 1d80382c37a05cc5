"""Text as words that can be compared. Case, accents, endings and the ways to write a number are folded away.

A word that carries meaning becomes its stem in upper case, a number its digits, and a function word stays as it is.
In a script with no spaces, each character is a word.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache, lru_cache
from itertools import chain

from . import lexicon
from .lexicon import FUNCTION_WORDS, MARKS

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
_THOUSANDS = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(?:[{mark}]\d\d)*(?:[{mark}]\d{{3}})+(?:[.,]\d+)?") for mark in ",."}
_ENDING = re.compile(r"(?<=...)(?:ies|ied|(?<![su])s)$")
_SUFFIX = re.compile(r"(?<=....)(?:ing|ed|ation|ion|ally|ly|al|ism|e|y)$|(?<=...)e$")
_FOREIGN_ENDING = re.compile(r"(?<=....)(?:e[nmrs]?|[ao]s?|s|ами|ями|ого|ом|ем|ой|ов|[аеиоуыьюя]{1,2})$")
_ARABIC_ARTICLE = re.compile("^[وبف]?ال(?=..)|^لل(?=..)")
_DOUBLED = re.compile(r"(?<=..)([^aeiou])\1")
_LINE_NUMBER = re.compile(r"^\s*\d{1,2}[.)] ", re.MULTILINE)
_SPELLED = "~"  # marks a number in words until its neighbours are joined to it
_LOOK_AROUND = frozenset(
    {"a", "i", "minus", *lexicon.SCALES, *(_SPELLED + digits for digits in lexicon.NUMBER_WORDS.values())}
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
        word = _SUFFIX.sub("", _ENDING.sub(lambda ending: "y" * (ending[0] != "s"), word))
        word = _DOUBLED.sub(r"\1", word).replace("ph", "f").replace("our", "or").replace("iz", "is").replace("y", "i")
    return word.upper()


def _numbers(text: str, language: str | None) -> list[str]:
    if not text.isascii():
        text = "".join(str(unicodedata.digit(character, character)) for character in text)
    for mark in ".," if language in lexicon.DECIMAL_COMMA else ",":
        if _THOUSANDS[mark].fullmatch(text):
            text = text.replace(mark, "")
            break
    if text.count(",") > 1 or len(text.partition(",")[2]) > 3:
        return [word for part in text.split(",") for word in (",", *_numbers(part, language))][1:]
    text = text.replace(",", ".")
    if text.count(".") == 1:
        text = text.rstrip("0").rstrip(".")
    sign, text = "-" * text.startswith("-"), text.lstrip("-0")
    return [sign + "0" * (text[:1] in ".") + text]


def _han_number(text: str) -> str:
    total = digits = 0
    for character in text:
        if scale := lexicon.HAN_SCALES.get(character):
            smaller = total % scale
            total, digits = total - smaller + (smaller + digits or 1) * scale, 0
        else:
            digits = 10 * digits + lexicon.HAN_DIGITS[character]
    return str(total + digits)


@cache
def _reader(language: str | None) -> Callable[[str], tuple[str, ...]]:
    """From what stands between two spaces to its words."""
    glossary = lexicon.ENGLISH | lexicon.ANY_LANGUAGE | lexicon.BY_LANGUAGE.get(language or "", {})
    glossary |= {"?": ".", "!": "."}

    def meaning(word: str) -> tuple[str, ...]:
        if word in glossary:
            return tuple(map(single, glossary[word].split()))
        return (single(word),)

    def single(word: str) -> str:
        if word in FUNCTION_WORDS or word in _LOOK_AROUND:
            return word
        return _SPELLED + lexicon.NUMBER_WORDS[word] if word in lexicon.NUMBER_WORDS else _stem(word, language)

    @lru_cache(1 << 16)
    def read(chunk: str) -> tuple[str, ...]:
        if chunk.isascii() and chunk.isalpha() and chunk[1:].islower() and chunk[1:] == chunk[1:].lower():
            return meaning(chunk.lower())
        if chunk in ("A", "/", "|"):
            return ("A",) if chunk == "A" else (";",)
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), fold(chunk))
        if text.strip(".,;:()*\"'") == "US" or chunk.lower().startswith("u.s."):
            text = re.sub("usa?", "usa", text, flags=re.IGNORECASE)
        text = _JOINED.sub(" ", text).casefold().replace("can't", "cannot").replace("won't", "will not")
        text = _CONTRACTION.sub(lambda short: " not" * (short[0] == "n't"), text)
        if text.endswith(".") and ((len(text) == 2 and text[0].isalpha()) or text[:-1] in lexicon.ABBREVIATIONS):
            text = text[:-1]
        found: list[str] = []
        for piece in _PIECE.finditer(text):
            if piece["number"]:
                found += _numbers(piece["number"], language)
            else:
                found += [_han_number(piece[0])] if piece["han"] else meaning(piece[0])
        return tuple(found)

    return read


def words(text: str, language: str | None = None) -> list[str]:
    if "\n" in text:
        text = _LINE_NUMBER.sub("", text).replace("\n", " ¶ ")
    found = list(chain.from_iterable(map(_reader(language), text.split())))
    if found and found[0] == "A":
        found[0] = "a"
    return found if _LOOK_AROUND.isdisjoint(found) else _in_context(found)


def _in_context(found: list[str]) -> list[str]:
    """Reads the words whose neighbours decide: "twenty one", "1.5 million", "minus 5", "vitamin a", "Henry I"."""
    read: list[str] = []
    last = len(found) - 1
    for place, word in enumerate(found):
        if word not in _LOOK_AROUND:
            if place and found[place - 1] == "minus" and word[0].isdigit():
                read.pop()
                word = "-" + word
            read.append(word)
            continue
        before, after = read[-1] if read else ".", found[place + 1] if place < last else "."
        joins = before.replace(".", "", 1).lstrip("-").isdecimal() and len(before) < 20
        if word == "a":
            word = "A" if after in MARKS or after in ("is", "was", "and", "or") else word
        elif word == "i":
            word = "1" if before not in FUNCTION_WORDS and after not in _AFTER_PRONOUN else word
        elif word in lexicon.SCALES:
            word = f"{(Decimal(read.pop() if joins else 1) * lexicon.SCALES[word]).normalize():f}"
        elif word != "minus":
            word = word[1:]
            spelled = joins and found[place - 1] in _LOOK_AROUND and before.isdecimal()
            if spelled and int(before) and before.endswith("0" * len(word)) and int(before) > 10:
                word = str(int(read.pop()) + int(word))
            elif before == "minus":
                read.pop()
                word = "-" + word
        read.append(word)
    return read


_AFTER_PRONOUN = (lexicon.AUXILIARIES | lexicon.FRAME) - {"is", "was"}


def stems(text: str) -> frozenset[str]:
    return frozenset(words(text))


def size(found: Iterable[str]) -> float:
    """About how many English words would say as much."""
    text = "".join(counted := [word for word in found if word not in MARKS])
    if text.isascii():
        return len(counted)
    return len(counted) - 0.5 * len(UNSPACED.findall(text)) - 0.3 * len(_LETTERED.findall(text))
