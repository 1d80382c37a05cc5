"""A number in digits or in Chinese characters, in one spelling."""

import re
import unicodedata

from . import lexicon

_THOUSANDS = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(?:[{mark}]\d\d)*(?:[{mark}]\d{{3}})+(?:[.,]\d+)?") for mark in ",."}


def read_digits(text: str, language: str | None) -> list[str]:
    """One number, or several where commas only list them."""
    if not text.isascii():
        text = "".join(str(unicodedata.digit(character, character)) for character in text)
    for mark in ".," if language in lexicon.DECIMAL_COMMA else ",":
        if _THOUSANDS[mark].fullmatch(text):
            text = text.replace(mark, "")
            break
    if text.count(",") > 1 or len(text.partition(",")[2]) > 3:
        return [word for part in text.split(",") for word in (",", *read_digits(part, language))][1:]
    text = text.replace(",", ".")
    if text.count(".") == 1:
        text = text.rstrip("0").rstrip(".")
    sign, text = "-" * text.startswith("-"), text.lstrip("-0")
    return [sign + "0" * (text[:1] in ".") + text]


def read_han(text: str) -> str:
    total = digits = 0
    for character in text:
        if scale := lexicon.HAN_SCALES.get(character):
            smaller = total % scale
            total, digits = total - smaller + (smaller + digits or 1) * scale, 0
        else:
            digits = 10 * digits + lexicon.HAN_DIGITS[character]
    return str(total + digits)
