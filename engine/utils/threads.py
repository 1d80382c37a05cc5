"""Work for a core that would otherwise stand idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

T = TypeVar("T")
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def meanwhile(work: Callable[[], T]) -> Iterator[Future[T]]:
    """Does `work` in another thread, and waits for it at the end of the block. Its error is raised there.

    If the block fails, as after Ctrl-C, the work ends at its next call of `stop_if_abandoned`.
    """
    context, abandoned = copy_context(), Event()
    context.run(_abandoned.set, abandoned)
    with ThreadPoolExecutor(1) as thread:
        try:
            yield (future := thread.submit(context.run, work))
            future.result()
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
