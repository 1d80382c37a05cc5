"""The options that choose data."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..utils.errors import InputError, flag
from ..utils.languages import parse_language
from ..utils.options import Options, option, parse_texts
from .formats.columns import Named, Schema, parse_columns

_GROUP = "Data"


def parse_data(value: Any) -> tuple[Any, ...]:
    """Paths, or one in-memory table."""
    value = list(value) if isinstance(value, Iterator) else value
    several = isinstance(value, list | tuple) and all(isinstance(item, str | os.PathLike) for item in value)
    return tuple(value) if several else (value,)


def parse_sets(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(name.strip() for name in value.strip().removesuffix(",").split(","))
    return tuple(map(str, value if isinstance(value, Iterable) else [value]))


def _columns_text(value: object) -> str | Named:
    """Python may give a dict from role to name, in which a name can hold a comma."""
    if not isinstance(value, Mapping):
        return str(value)
    return tuple(
        (str(r), str(n)) for r, names in value.items() for n in (names if isinstance(names, list) else [names])
    )


def data_option(help: str, **more: Any) -> Any:
    return option((), help, "PATH", parse=parse_data, repeat=True, location="file", **more)


@dataclass(frozen=True)
class DataRequest(Options):
    """With no `data`, `QAEVAL_DATA` or else the official files are taken."""

    data: Sequence[Any] = data_option(
        "A file, a folder, or the word sample. Repeat for several. Default: the official files.", group=_GROUP
    )
    sets: Sequence[str] = option((), "Only these sets.", "A,B", parse=parse_sets, group=_GROUP)
    limit: int | None = option(None, "Each set's first N questions.", "N", group=_GROUP)
    sample: int | None = option(None, "A seeded random N of each set.", "N", group=_GROUP)
    columns: str | Named | None = option(
        None,
        "Columns with unusual names, as in question=Q,context=C,answer=A.",
        "ROLE=NAME,...",
        parse=_columns_text,
        group=_GROUP,
    )
    encoding: str | None = option(
        None, "Of the text files, as in cp1251. Default: told from the content.", "NAME", group=_GROUP
    )
    no_answer: Sequence[str] = option(
        (),
        'A gold answer or prediction that means "no answer", in place of N/A and the like. Repeat for several. Give "" '
        "for blank cells.",
        "TEXT",
        parse=parse_texts,
        repeat=True,
        group=_GROUP,
    )
    passages: int | None = option(None, "Read only each question's first N passages.", "N", group=_GROUP)
    language: str | None = option(
        None,
        "Score by this language's rule, as in de or zh. Default: each question's own.",
        "CODE",
        parse=parse_language,
        group=_GROUP,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_columns(self.columns)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"{flag('encoding', self.encoding)} is unknown. Give a name such as utf-8 or cp1251."
            ) from None
        if self.limit is not None and self.sample is not None:
            raise InputError(f"{flag('limit')} and {flag('sample')} exclude each other. Give one of them.")
        for name, count in (("limit", self.limit), ("sample", self.sample), ("passages", self.passages)):
            if count is not None and count < 1:
                raise InputError(f"{flag(name, count)} selects nothing. Give a number of 1 or more.")

    @property
    def request(self) -> "DataRequest":
        """Of a subclass, these options alone."""
        return DataRequest(**{entry.name: getattr(self, entry.name) for entry in DataRequest.declared()})

    @property
    def schema(self) -> Schema:
        no_answer = tuple(sorted({text.strip() for text in self.no_answer}))
        return Schema(parse_columns(self.columns), self.holds, no_answer, self.passages)

    @property
    def holds(self) -> Literal["questions", "log"]:
        return "questions"

    @property
    def evaluation_data(self) -> Sequence[Any]:
        """Empty for the official files."""
        return self.data or [path for path in os.environ.get("QAEVAL_DATA", "").split(os.pathsep) if path]


def given_data(data: Any) -> Any:
    """An empty list must not stand for the official files, as None does."""
    data = list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple) and not data:
        raise InputError("The data is an empty list. Give questions or paths, or None for the official files.")
    return data
