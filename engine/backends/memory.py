"""Keeps attention, whose memory grows with the square of the length, inside the host's free memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..utils import hardware
from ..utils.errors import RunError, flag


class AttentionBudget:
    """Long inputs wait for each other where they would not fit together, and one that cannot fit is refused."""

    def __init__(self) -> None:
        self._total = self._free = int(0.9 * hardware.free_memory())
        self._changed = threading.Condition()

    @contextmanager
    def room_for(self, length: int, bytes_per_square: int) -> Iterator[None]:
        need = bytes_per_square * length**2
        if need > self._total:
            fits = int((max(self._total, 0) / bytes_per_square) ** 0.5)
            raise RunError(
                f"An input of {length} tokens needs about {need / 1000000000.0:.1f} GB, and "
                f"{self._total / 1000000000.0:.1f} GB are free. Give {flag('length', fits)} or less, or free some "
                "memory."
            )
        with self._changed:
            self._changed.wait_for(lambda: self._free >= need)
            self._free -= need
        try:
            yield
        finally:
            with self._changed:
                self._free += need
                self._changed.notify_all()
