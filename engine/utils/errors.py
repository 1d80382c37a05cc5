"""The errors that qaeval raises on purpose. Each message names the cause, the place and the fix."""

from collections.abc import Iterator


def escape_controls(text: str) -> str:
    """Users' text, with each character that a terminal would obey, or not show, spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class QaevalError(Exception):
    """Base of every expected failure."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(escape_controls(message))


class InputError(QaevalError):
    """The data, the checkpoint or an option is wrong."""

    exit_code = 2


class RunError(QaevalError):
    """The input was accepted, but the work or one of its checks failed."""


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
