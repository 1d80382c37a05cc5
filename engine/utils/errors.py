"""The errors that qaeval raises on purpose. Each message names the cause, the place and the fix."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

_MARK = secrets.token_hex(8)  # around a flag in a message that is being put together. No user's text holds it.


class Flag(NamedTuple):
    """An option that a message names, perhaps with a value."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name} {self.value}"


Spelling = Callable[[Flag], str]


def flag(name: str, value: object = None) -> str:
    """For the text of an error or a notice, which keeps it as a `Flag` and so can spell it as its caller would."""
    return f"{_MARK}{json.dumps([name, value], default=str)}{_MARK}"


def message_parts(message: str) -> list[str | Flag]:
    return [Flag(*json.loads(part)) if number % 2 else part for number, part in enumerate(message.split(_MARK))]


def message_text(parts: Sequence[str | Flag], spelling: Spelling = str) -> str:
    return escape_controls("".join(spelling(part) if isinstance(part, Flag) else part for part in parts))


def escape_controls(text: str) -> str:
    """Users' text, with each character that a terminal would obey, or not show, spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class QaevalError(Exception):
    """Base of every expected failure."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        self.parts = message_parts(message)
        self.spell(str)

    def spell(self, spelling: Spelling) -> None:
        self.args = (message_text(self.parts, spelling),)

    @property
    def quoted(self) -> str:
        """For the text of another error, in which its flags stay flags."""
        return "".join(flag(*part) if isinstance(part, Flag) else part for part in self.parts)


class InputError(QaevalError):
    """The data, the checkpoint or an option is wrong."""

    exit_code = 2


class RunError(QaevalError):
    """The input was accepted, but the work or one of its checks failed."""


def missing_package(error: ModuleNotFoundError) -> InputError:
    """The small install leaves some out."""
    name = (error.name or "").partition(".")[0]
    if name in ("openai", "pooch", "pyarrow", "requests"):
        return InputError(f"This needs the package {name}. Run pip install {name}")
    return InputError(
        f"This needs the package {name}, which is not installed. qaeval-skinny runs exported readers only. For "
        "checkpoints, exports and training, install all of qaeval in another environment: pip install . in its folder."
    )


def one_line(error: BaseException) -> str:
    """Another library's message, fit to be cut and quoted in one of these."""
    return " ".join(str(error).split()).rstrip(".")


def first_line(error: BaseException) -> str:
    """For libraries that go on with pages of advice."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, and each one that led to it."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


class NotFiniteError(RunError):
    """A score, a loss or a gradient is NaN or infinite."""


class OutOfMemoryError(RunError):
    """A batch did not fit. A smaller one may."""
