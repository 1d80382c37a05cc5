"""Which models an export can write graphs of, and whether this machine has room for them."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..engine.artifacts.card import Card
from ..engine.families import get_family
from ..engine.families.family import UnsupportedError
from ..engine.kinds import kind_of
from ..engine.runtime.environment import installed
from ..engine.types import Precision, Target
from ..engine.utils.errors import RunError, flag
from ..engine.utils.room import require_disk, require_memory
from ..engine.utils.storage import atomic_folder

_FULL = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)
_BYTES = {"fp32": 4, "int16": 2, "int8": 1}  # of a parameter


def can_trace(card: Card) -> bool:
    """Whether it is a span model of another family, and Optimum is there to export it."""
    foreign = not get_family(card.family).builds(card.kind)
    return foreign and kind_of(card).output == "span" and bool(installed("optimum-onnx"))


def require_exportable(card: Card, target: Target, precision: Precision) -> None:
    if get_family(card.family).builds(card.kind):
        return
    what = f"{card.source} is a {card.family} model"
    if kind_of(card).output != "span":
        raise UnsupportedError(
            f"{what}, which qaeval has no graph of. It needs no export: run it with {flag('backend', 'torch')}."
        )
    traced = f"{what}, which qaeval exports through Optimum"
    if (target, precision) != ("cpu", "fp32"):
        raise UnsupportedError(f"{traced}, for the CPU in fp32 only. On a GPU, run it with {flag('backend', 'torch')}.")
    if not can_trace(card):
        raise UnsupportedError(
            f"{traced}. Install the optimum extra: pip install '.[optimum]' in qaeval's folder. Or run it with "
            f"{flag('backend', 'torch')}."
        )


def require_room(
    card: Card, parameters: int, precisions: Sequence[Precision], out: Path, source_bytes: int = 0, streamed: int = 0
) -> None:
    """For graphs in each of `precisions`. The widest is run once, as their check. `streamed` bytes need no memory."""
    sizes = [parameters * _BYTES[precision] for precision in precisions]
    what = f"The export of {card.name}, with {parameters:,} parameters,"
    require_disk(what, source_bytes + streamed + sum(sizes), out)
    require_memory(what, max([source_bytes, *sizes]))


def stock_precisions(precision: Precision) -> tuple[Precision, ...]:
    """For `require_room`. A GPU's graphs are checked on an fp32 twin, which is deleted before they are written."""
    return ("fp32", "int8") if precision == "int8" else ("fp32",)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """As `atomic_folder`, with one error for a full disk, whichever library was writing."""
    try:
        with atomic_folder(path) as scratch:
            yield scratch
    except Exception as error:
        # Libraries in Rust pass on the system's message, and not its number.
        if not (full := next((text for text in _FULL if text in str(error)), None)):
            raise
        raise RunError(f"Cannot write {path}: {full}. Nothing there has changed. Make room, and try again.") from error
