"""Questions in, records and scores out. Only the names in `__all__` are public."""

from .errors import InputError, QaevalError, RunError
from .reader import Reader
from .readers.answers import Answer

__all__ = ["Answer", "InputError", "QaevalError", "Reader", "RunError"]
