"""What answers a run's shards: a pipeline in this process, or a pool of them on Ray."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from ..data.question import Question
from ..text.settings import Settings
from .loading import Loader
from .peak_memory import watched_memory
from .pending_shard import AnsweredShard
from .pipeline import Advance


class Executor(Protocol):
    def warm_up(self) -> None: ...

    def answer(self, shards: Iterable[list[Question]], advance: Advance) -> Generator[AnsweredShard, None, None]: ...


class Started(NamedTuple):
    """An executor that has loaded its reader."""

    executor: Executor
    hardware: dict[str, Any]
    recheck_threshold: float | None = None
    peak_memory_mb: Callable[[], float | None] = lambda: None  # known only where the reader was loaded for this run


@contextmanager
def in_process(loader: Loader, settings: Settings, batch_size: int | None) -> Iterator[Started]:
    with watched_memory() as peak:
        yield Started(loader.pipeline(settings, batch_size), loader.hardware, loader.recheck_threshold, peak)
