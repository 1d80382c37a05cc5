"""Work for a core that would otherwise stand idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def meanwhile(work: Callable[[], T]) -> Iterator[Future[T]]:
    """Does `work` in another thread, and waits for it at the end of the block. Its error is raised there."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(copy_context().run, work)
        yield future
    future.result()
