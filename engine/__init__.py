"""Questions in, records and scores out. Only the names in `__all__` are public."""

from .reader import Reader
from .types import Answer
from .utils.errors import InputError, QaevalError, RunError

__all__ = ["Answer", "InputError", "QaevalError", "Reader", "RunError"]
