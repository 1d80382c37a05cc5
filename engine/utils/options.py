"""Options that are declared once, as fields of a dataclass. The CLI, plans and Python functions all read these."""

import dataclasses
import difflib
import os
import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

import msgspec
import numpy as np

from .errors import InputError, flag


@dataclass(frozen=True)
class Declaration:
    help: str
    metavar: str | None = None
    flag: str | None = None  # where it is not the field's name with hyphens
    group: str | None = None  # its heading in --help
    parse: Callable[[Any], Any] | None = None  # from whatever a caller may write. The CLI then takes it as text.
    repeat: bool = False  # the CLI takes it several times
    location: Literal["file", "model"] | None = None  # a plan takes it relative to itself: always, or where it is there


class Option(NamedTuple):
    name: str
    flag: str  # with no leading hyphens
    type: Any
    default: Any
    declaration: Declaration

    def convert(self, value: object, strict: bool = False) -> Any:
        """A caller's value as the field's. With `strict`, text is never taken for a number."""
        value = value.item() if isinstance(value, np.generic) else value
        if value is None:
            return self.default
        if self.declaration.parse:
            return self.declaration.parse(value)
        try:
            return msgspec.convert(value, self.type, strict=strict, dec_hook=lambda _, given: Path(given).expanduser())
        except msgspec.ValidationError as error:
            advice = f"Give {' or '.join(self.choices)}" if self.choices else str(error).replace("`", "")
            raise InputError(f"{flag(self.flag)} cannot be {reprlib.repr(value)}. {advice}.") from error

    @property
    def choices(self) -> list[str]:
        def words(kind: Any) -> list[str]:
            return [kind] if isinstance(kind, str) else [word for part in get_args(kind) for word in words(part)]

        return words(self.type)


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"option": Declaration(help, metavar, **more)})


@dataclass(frozen=True)
class Options:
    """A subclass's `__post_init__` refuses wrong values, and calls its parent's."""

    def __post_init__(self) -> None:
        pass

    @classmethod
    def declared(cls) -> list[Option]:
        return [
            Option(f.name, declaration.flag or f.name.replace("_", "-"), f.type, f.default, declaration)
            for f in dataclasses.fields(cls)
            for declaration in [f.metadata["option"]]
        ]

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """From a command's or a function's arguments. None stands for the default."""
        known = {entry.name: entry for entry in cls.declared()}
        for name in sorted(values.keys() - known.keys()):
            raise InputError(unknown_key(name, known))
        return cls(**{name: known[name].convert(value) for name, value in values.items()})

    def changed(self) -> dict[str, Any]:
        """The values that are not the default, by name."""
        return {o.name: getattr(self, o.name) for o in self.declared() if getattr(self, o.name) != o.default}


def unknown_key(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, known, 1)
    return f"{name} is unknown. " + (f"Did you mean {near[0]}?" if near else f"The keys here are {', '.join(known)}.")


def as_text(value: object) -> str:
    """A name or a path."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{reprlib.repr(value)} is not a name or a path. Give it as text.")
    return os.fspath(value)


def parse_texts(value: object) -> tuple[str, ...]:
    """One text or several, each once."""
    texts: Any = value if isinstance(value, list | tuple) else [value]
    for text in texts:
        if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
            raise InputError(f"{reprlib.repr(text)} is not text. Give a string, or a list of them.")
    return tuple(dict.fromkeys(texts))


@dataclass(frozen=True)
class OutputOptions(Options):
    out: Path | None = option(None, "Write here, not into the workspace.", "DIR", location="file")
    fresh: bool = option(False, "Start over: reuse no stored work, and replace qaeval's own files in the folder.")
