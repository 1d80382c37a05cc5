"""What answers a run's shards: a pipeline in this process, or a pool of them on Ray."""

from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from ..data.question import Question
from ..text.settings import Settings
from .loading import Loader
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


def in_process(loader: Loader, settings: Settings, batch_size: int | None) -> AbstractContextManager[Started]:
    pipeline = loader.pipeline(settings, batch_size)
    return nullcontext(Started(pipeline, loader.hardware, loader.recheck_threshold))
