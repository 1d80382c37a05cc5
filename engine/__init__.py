"""Questions in, records and scores out. Only the names in `__all__` are public."""

from .kinds.answers import Answer
from .reader import Reader
from .utils.errors import InputError, QaevalError, RunError

__all__ = ["Answer", "InputError", "QaevalError", "Reader", "RunError"]
