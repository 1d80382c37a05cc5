"""Languages: their codes, their tokens by MLQA's rule (Lewis et al., 2020), and the scripts that need that rule."""

import re
import string
import unicodedata
from functools import lru_cache

from .errors import InputError, flag

_ISO_639_1 = """
aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz ee el en eo es
et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja jv ka kg ki
kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no
nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te
tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu
"""
_ARTICLES = {
    "en": re.compile(r"\b(?:a|an|the)\b"),
    "de": re.compile(r"\b(?:der|die|das|den|dem|des|ein|eine|einen|einem|eines|einer)\b"),
    "es": re.compile(r"\b(?:el|la|los|las|un|una|unos|unas)\b"),
    "vi": re.compile(r"\b(?:của|là|cái|chiếc|những)\b"),
    "ar": re.compile(r"\u0627\u0644"),  # also inside a word
}
_WORD, _CHARACTER = re.compile(r"\S+"), re.compile(r"\S")
_TOKENS = {"zh": re.compile(r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+")} | dict.fromkeys(("ja", "ko", "th"), _CHARACTER)

# By the code that a warning suggests. Japanese and Korean also use Chinese characters, so they come first.
SCRIPTS = {
    "ja": ("Japanese", re.compile(r"[\u3041-\u3096\u30a1-\u30fa]")),
    "ko": ("Korean", re.compile(r"[\u1100-\u11ff\uac00-\ud7a3]")),
    "zh": ("Chinese", re.compile(r"[\u4e00-\u9fff]")),
    "th": ("Thai", re.compile(r"[\u0e01-\u0e4e]")),
    "ar": ("Arabic", re.compile(r"[\u0621-\u064a]")),
}


def parse_language(value: object) -> str:
    """A region or a script, as in zh-TW, changes no rule, and is dropped."""
    tag = re.fullmatch(r"([a-z]{2})(?:[-_]\w{2,4})*", str(value).strip().lower())
    if not tag or tag[1] not in _ISO_639_1.split():
        raise InputError(f"{flag('language', value)} is unknown. Give an ISO 639-1 code, such as en, de, zh, ja or ko.")
    return tag[1]


@lru_cache(1 << 16)
def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def language_tokens(text: str, language: str) -> list[str]:
    text = text.lower()
    text = text.translate(dict.fromkeys(map(ord, filter(_is_punctuation, set(text)))))
    if articles := _ARTICLES.get(language):
        text = articles.sub(" ", text)
    return _TOKENS.get(language, _WORD).findall(text)


def script_number(text: str) -> int:
    """Of the first of `SCRIPTS` that `text` uses, counted from 1. It is 0 for none."""
    if text.isascii():
        return 0
    return next((number for number, (_, letters) in enumerate(SCRIPTS.values(), 1) if letters.search(text)), 0)
