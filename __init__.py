"""Evaluate, compare and guard question-answering readers. Only the names in `__all__` are public.

Each name is imported when it is first used, so that `import qaeval` loads no runtime.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import (
        CheckResult,
        Choice,
        Comparison,
        Endpoint,
        Reader,
        Report,
        Run,
        Study,
        Threshold,
        check,
        choose,
        compare,
        evaluate,
        load_run,
        report,
        score,
        study,
        threshold,
    )
    from .engine import Answer, InputError, QaevalError, RunError
    from .engine.utils.version import __version__
    from .export import export_reader
    from .train import train_reader

__all__ = [
    "Answer",
    "CheckResult",
    "Choice",
    "Comparison",
    "Endpoint",
    "InputError",
    "QaevalError",
    "Reader",
    "Report",
    "Run",
    "RunError",
    "Study",
    "Threshold",
    "__version__",
    "check",
    "choose",
    "compare",
    "evaluate",
    "export_reader",
    "load_run",
    "report",
    "score",
    "study",
    "threshold",
    "train_reader",
]

_HOMES = dict.fromkeys(("Answer", "InputError", "QaevalError", "RunError"), ".engine")
_HOMES |= {"__version__": ".engine.utils.version", "export_reader": ".export", "train_reader": ".train"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qaeval' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES.get(name, ".api"), __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
