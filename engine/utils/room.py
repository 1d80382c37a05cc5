"""Refuses work that the memory or the disk cannot hold, before it starts."""

import shutil
from pathlib import Path

from . import hardware
from .errors import RunError


def require_memory(what: str, size: int) -> None:
    if size > (free := hardware.free_memory()):
        raise RunError(
            f"{what} needs at least {_in_gb(size)} of memory, and {_in_gb(free)} is free. Free some, or use a larger "
            "machine or a smaller model."
        )


def require_disk(what: str, size: int, place: Path) -> None:
    """`place` need not exist yet."""
    held = next(path for path in (place.resolve(), *place.resolve().parents) if path.exists())
    if size > (free := shutil.disk_usage(held).free):
        raise RunError(
            f"{what} needs about {_in_gb(size)} of disk in {held}, and {_in_gb(free)} is free. Make room, or write to "
            "another disk: QAEVAL_HOME moves the workspace."
        )


def _in_gb(size: int) -> str:
    return f"{max(size, 0) / 1e9:.1f} GB" if size >= 1e9 else f"{max(size, 0) / 1e6:.1f} MB"
