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
_TOKENS = {"zh": re.compile(r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+")} | dict.fromkeys(
    ("ja", "ko", "th", "lo", "km", "my"), _CHARACTER
)

# What else a `language` column may hold: a name, or a code of ISO 639-2.
_NAMES = """
ar arabic ara, bn bengali ben, cs czech ces, da danish dan, de german deutsch deu ger, el greek ell, en english eng,
es spanish español spa, fa persian fas, fi finnish fin, fr french français fra fre, he hebrew heb, hi hindi hin,
hu hungarian hun, id indonesian ind, it italian italiano ita, ja japanese 日本語 jpn jp, ko korean 한국어 kor,
nl dutch nld, no norwegian nor, pl polish pol, pt portuguese português por, ro romanian ron, ru russian русский rus,
sv swedish swe, sw swahili swa, ta tamil tam, te telugu tel, th thai tha, tr turkish tur, uk ukrainian ukr,
ur urdu urd, vi vietnamese vie, zh chinese mandarin 中文 zho chi cmn
"""
_CODES = {name: names[0] for names in map(str.split, _NAMES.split(",")) for name in names}
_NUMBERS = {code: number for number, code in enumerate(_ISO_639_1.split(), 1)}  # fingerprints hold these
UNKNOWN_LANGUAGE = 1 << 16

# About a word in each script, by the language whose rule suits it.
_SCRIPTS = {
    "zh": re.compile(r"[\u3400-\u9fff]"),
    "ja": re.compile(r"[\u3041-\u3096\u30a1-\u30fa]"),
    "ko": re.compile(r"[\uac00-\ud7a3]|[\u1100-\u11ff]{2,3}"),
    "th": re.compile(r"[\u0e01-\u0e4e]{1,4}"),
    "lo": re.compile(r"[\u0e81-\u0ecd]{1,4}"),
    "km": re.compile(r"[\u1780-\u17d3]{1,4}"),
    "my": re.compile(r"[\u1000-\u103f]{1,4}"),
    "ar": re.compile(r"[\u0621-\u065f\u0671-\u06d3]+"),
    "hi": re.compile(r"[\u0900-\u0963]+"),
    "he": re.compile(r"[\u05b0-\u05ea]+"),
    "ru": re.compile(r"[\u0400-\u04ff]+"),
    "el": re.compile(r"[\u0386-\u03ce]{2,}"),  # a letter alone is a symbol
}
_LOWER_CASE_LATIN = re.compile(r"(?<![A-Za-z\xc0-\u024f])[a-z]+")  # names are in Latin letters in any language
_ENGLISH_START = re.compile(r"\W*(?:wh(?:at|o|om|ose|ich|en|ere|y)|how|is|are|was|were|does|did) [a-z]", re.IGNORECASE)


@lru_cache(1024)
def language_code(text: str) -> str | None:
    """A region or a script, as in zh-TW, changes no rule, and is dropped."""
    tag = re.fullmatch(r"(\w+?)(?:[-_][^\W_]{2,4}){0,3}(?: \(.*\))?", text.strip().lower())
    return None if not tag else tag[1] if tag[1] in _NUMBERS else _CODES.get(tag[1])


def parse_language(value: object) -> str:
    if not (code := language_code(str(value))):
        raise InputError(f"{flag('language', value)} is unknown. Give an ISO 639-1 code, such as en, de, zh, ja or ko.")
    return code


def language_number(text: str | None) -> int:
    return _NUMBERS.get(language_code(text) or "", UNKNOWN_LANGUAGE) if text else 0


@lru_cache(1 << 16)
def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def language_tokens(text: str, language: str) -> list[str]:
    text = text.lower()
    text = text.translate(dict.fromkeys(map(ord, filter(_is_punctuation, set(text)))))
    if articles := _ARTICLES.get(language):
        text = articles.sub(" ", text)
    return _TOKENS.get(language, _WORD).findall(text)


def script_language(text: str) -> str | None:
    """The language that the script of a question stands for. None for Latin letters, even with a quoted name."""
    if text.isascii() or (_ENGLISH_START.match(text) and not text.endswith("？")):
        return None
    words = {code: len(word.findall(text)) for code, word in _SCRIPTS.items()}
    for code in ("ja", "ko"):  # these also use Chinese characters
        if words[code] and (code == "ja" or words[code] >= words["zh"]):
            words[code] += words["zh"]
    code = max(words, key=words.__getitem__)
    return code if words[code] > len(_LOWER_CASE_LATIN.findall(text)) * (not text.endswith("？")) else None
