"""A number as Excel shows it in a format. Each function gives None for a format whose result is not sure."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
# Quoted, escaped, a currency with its locale, padding, a colour, or a character that stands for itself.
_LITERAL = r'"[^"]*"|\\.|\[\$[^\]]*\]|[_*].|\[(?i:black|blue|cyan|green|magenta|red|white|yellow)\]|[-+ ()$€£¥₹:]'
_NUMBER = re.compile(rf"((?:{_LITERAL})*+)(#,##|#*)(0+)(?:\.(?=[0#])(0*)(#*))?( ?%)?((?:{_LITERAL})*+)")
_DATE_PART = re.compile(rf"(?i:am/pm|y+|m+|d+|h+|s+)|{_LITERAL}|[/.,T年月日]")
_FOREIGN_LOCALE = re.compile(r"\[\$-(?![0-9A-F]*09\]|en)", re.IGNORECASE)


def _literal(part: str) -> str:
    if part.startswith("[$"):
        return part[2:-1].partition("-")[0]
    return "" if part[0] in "_*[" else part.strip('"') if part[0] == '"' else part[-1]


def _literals(text: str) -> str:
    return "".join(map(_literal, re.findall(_LITERAL, text)))


def shown_number(value: float, style: str) -> str | None:
    sections = style.split(";")
    own = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    if not (match := _NUMBER.fullmatch(sections[own])):
        return None
    before, grouped, zeros, decimals, optional, percent, after = match.groups("")
    places = len(decimals + optional)
    number = Decimal(f"{value:.15g}").scaleb(2 * bool(percent))  # Excel rounds the digits that it shows, half up
    with localcontext(rounding=ROUND_HALF_UP):
        digits = format(abs(number), f"0{len(zeros) + bool(places) + places}{',' * (',' in grouped)}.{places}f")
    digits = re.sub(rf"0{{0,{len(optional)}}}$", "", digits, count=1)
    sign = "-" * (own == 0 and number < 0 and bool(digits.strip("0.,")))
    return (sign + _literals(before) + digits + percent + _literals(after)).strip()


def shown_date(value: datetime | time | timedelta, style: str) -> str | None:
    style = style.partition(";")[0]
    parts = _DATE_PART.findall(style)
    if isinstance(value, timedelta) or "".join(parts) != style:
        return None
    if _FOREIGN_LOCALE.search(style) and re.search("(?i)mmm|ddd", style):
        return None
    codes = [part.lower() for part in parts if part[0].lower() in "aymdhs"]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    texts = {"am/pm": "PM" if value.hour > 11 else "AM"}
    numbers = {"h": hour, "s": value.second, "n": value.minute}
    if isinstance(value, datetime):
        month, day = _MONTHS[value.month - 1], _DAYS[value.weekday()]
        texts |= {"yy": f"{value.year % 100:02}", "yyyy": str(value.year), "mmm": month[:3], "mmmm": month}
        texts |= {"ddd": day[:3], "dddd": day}
        numbers |= {"m": value.month, "d": value.day}
    texts |= {code * width: f"{number:0{width}}" for code, number in numbers.items() for width in (1, 2)}
    for at, code in enumerate(codes):  # beside hours or seconds, m means minutes
        if code in ("m", "mm") and ((at and codes[at - 1][0] == "h") or "".join(codes[at + 1 :]).startswith("s")):
            codes[at] = "n" * len(code)
    if not texts.keys() >= set(codes):
        return None
    filled = map(texts.__getitem__, codes)
    return "".join(next(filled) if part[0].lower() in "aymdhs" else _literal(part) for part in parts).strip()
