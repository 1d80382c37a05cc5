"""The most memory that a run adds to its process. The process's own peak would count exports and earlier runs too."""

import ctypes
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

_SECONDS = 0.02


def release_memory() -> None:
    """Give what has been freed back to the system."""
    gc.collect()
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def watched_memory() -> Iterator[Callable[[], float]]:
    """Gives the peak so far, in MB of resident memory over what the process held at the start."""
    release_memory()  # else the run would reuse freed memory, which is still resident, and seem to need none
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def look() -> float:
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return round((peak - before) / 1e6, 1)

    def watch() -> None:
        while not done.wait(_SECONDS):
            look()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield look
    finally:
        done.set()
