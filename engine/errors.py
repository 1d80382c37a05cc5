"""The errors that qaeval raises on purpose. Each message names the cause, the place and the fix."""


class QaevalError(Exception):
    """Base of every expected failure."""

    exit_code = 1


class InputError(QaevalError):
    """The data, the checkpoint or an option is wrong."""

    exit_code = 2


class RunError(QaevalError):
    """The input was accepted, but the work or one of its checks failed."""
