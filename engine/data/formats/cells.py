"""One cell of any format as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from ...utils.errors import InputError

SHORT_CELL = 200  # characters. A longer cell of an extra column is not kept.

_SURROGATE = re.compile(r"[\ud800-\udfff]")
# With the words that Excel writes for TRUE and FALSE in its most used languages.
_YES = "true t yes y 1 1.0 wahr vrai verdadero verdadeiro vero waar sant sand tosi prawda pravda истина ja oui sí"
_NO = "false f no n 0 0.0 falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda ложь nein non"
_TRUTHS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


@dataclass(frozen=True)
class Unreadable:
    """A cell that is an error only if it is needed."""

    reason: str
    plain: str | None = None  # its value without its format, which is enough to tell slices apart
    spellings: tuple[str, ...] = ()  # of a date. A gold answer is the one that its context has.


def cell_text(value: object, role: str) -> str | None:
    if isinstance(value, Unreadable):
        raise InputError(f"the {role} {value.reason}.")
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise InputError(f"the {role} holds half a surrogate pair. Write its source again as UTF-8.")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):  # as older Parquet writers store text
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"the {role} is not UTF-8 text. Write it as a string.") from error
    if isinstance(value, int | float):
        return None if value != value else number_text(value)  # NaN is blank
    raise InputError(f"the {role} is a {type(value).__name__}, not text. Write it as one string.")


def cell_truth(value: object, role: str) -> bool | None:
    """None for a blank."""
    if value is None or isinstance(value, bool):
        return value
    text = (cell_text(value, role) or "").strip()
    if text and text.lower() not in _TRUTHS:
        raise InputError(f"the {role} is '{text[:40]}', which is neither yes nor no. Write true or false.")
    return _TRUTHS.get(text.lower())


def number_text(value: float) -> str:
    """As people write it: 0.00001, and not 1e-05."""
    if isinstance(value, int):
        return str(value)
    return format(Decimal(f"{value:.15g}"), "f") if 1e-12 < abs(value) < 1e15 else f"{value:.15g}"


def short_cells(cells: Iterable[tuple[str, object]]) -> dict[str, str] | None:
    """Those that a record keeps: short texts, numbers, truth values and dates. The names are the columns'."""
    kept = {}
    for name, value in cells:
        if isinstance(value, Unreadable):
            value = value.plain
        elif isinstance(value, int | float):
            value = cell_text(value, name)
        elif isinstance(value, date | Decimal):
            value = str(value).removesuffix(" 00:00:00")
        if isinstance(value, str) and 0 < len(value := value.strip()) <= SHORT_CELL:
            kept[_encodable(name)] = value.lower() if value.lower() in ("true", "false") else _encodable(value)
    return kept or None


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
