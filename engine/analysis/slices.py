"""Slices: the questions that share a value in one of the data's extra columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..data.formats.cells import SHORT_CELL
from ..data.formats.columns import plain_name
from ..utils.errors import InputError, flag
from ..utils.options import Options, option, parse_texts

BLANK = "(blank)"
MOST_VALUES = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class SliceOptions(Options):
    slice: Sequence[str] = option(
        (),
        "Also score each value of this column of the data on its own. Repeat for several.",
        "COLUMN",
        parse=parse_texts,
        repeat=True,
    )


def slices_of(column: str, questions: Iterable[tuple[T, Mapping[str, str]]]) -> dict[str, list[T]]:
    """Each value's questions, in the values' order and with the blank ones last. A question comes with its `extra`."""
    questions = list(questions)
    known = list(dict.fromkeys(name for _, extra in questions for name in extra))
    names = [column] if column in known else [name for name in known if plain_name(name) == plain_name(column)]
    if not names:
        held = f"Give one of {', '.join(known[:60])}." if known else "These runs have none."
        raise InputError(
            f"{flag('slice', repr(column))} is not an extra column of the data, with cells of up to {SHORT_CELL} "
            f"characters. {held} If you have added it since, repeat the run's command: that updates its records."
        )
    slices = defaultdict(list)
    for question, extra in questions:
        slices[next((extra[name] for name in names if name in extra), BLANK)].append(question)
    if len(slices) > MOST_VALUES:
        raise InputError(
            f"{flag('slice', repr(column))} has {len(slices):,} values, over the {MOST_VALUES:,} allowed. Give one of "
            "categories."
        )
    return {value: slices[value] for value in sorted(slices, key=_order)}


def _order(value: str) -> tuple[bool, int, str]:
    return value == BLANK, len(value) if value.isdecimal() else SHORT_CELL + 1, value
