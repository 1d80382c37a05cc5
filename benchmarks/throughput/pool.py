"""One worker for each peer. As many stay loaded between their turns as the memory holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from qaeval.engine.utils import hardware

from .case import BenchmarkCase
from .peers import REFERENCE, CannotRunError, Peer
from .worker import Worker

T = TypeVar("T")

# Upper estimates of one process's peak memory: a multiple of the weights, and the bytes that its libraries take.
_LOADED_WEIGHTS, _CONVERTED_WEIGHTS, _LIBRARY_BYTES = 3.5, 7, 10**9


def in_parallel(work: Callable[[T], None], items: Iterable[T], count: int) -> None:
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, items))


class WorkerPool:
    """On a GPU no worker stays loaded, since a tool may size its batches by the GPU's free memory."""

    def __init__(self, case: BenchmarkCase) -> None:
        self._case = case
        self._budget = hardware.free_memory() if case.device == "cpu" else 0
        self._loaded_bytes = int(_LOADED_WEIGHTS * case.weight_bytes) + _LIBRARY_BYTES
        self._workers: dict[Peer | str, Worker] = {}
        self.absent: dict[Peer, str] = {}  # who failed, and why

    def worker(self, owner: Peer | str) -> Worker:
        """A peer's own worker, or by a tool's name one that its variants share."""
        if owner not in self._workers:
            tool = owner if isinstance(owner, str) else owner.tool
            self._workers[owner] = Worker(tool, self._case.home / "logs" / f"{tool}.log", self._case.warm_up)
        return self._workers[owner]

    @property
    def parallel_conversions(self) -> int:
        needed = _CONVERTED_WEIGHTS * self._case.weight_bytes + _LIBRARY_BYTES
        return max(1, min(hardware.cores(), self._budget // needed))

    def _room(self) -> int:
        """How many more models can be loaded. Where a process cannot tell its peak, the estimate stands in."""
        running = [worker for worker in list(self._workers.values()) if worker.running]
        return (self._budget - sum(worker.memory or self._loaded_bytes for worker in running)) // self._loaded_bytes

    @contextmanager
    def unless_it_fails(self, who: Peer) -> Iterator[None]:
        try:
            yield
        except CannotRunError as error:
            if who == REFERENCE:
                raise CannotRunError(f"{who}, the reference for agreement, cannot run: {error}") from error
            self.absent[who] = str(error)

    @contextmanager
    def turn(self, who: Peer) -> Iterator[Worker]:
        """The worker stays loaded afterwards only if that leaves room for the next one."""
        worker = self.worker(who)
        with self.unless_it_fails(who):
            yield worker
        if self._room() < 1:
            worker.close()

    def preload(self, peers: Sequence[Peer], load: Callable[[Peer, Worker], None]) -> None:
        """Load side by side while there is room. The others load at their turn."""

        def load_one(who: Peer) -> None:
            with self.unless_it_fails(who):
                load(who, self.worker(who))

        while peers and (count := min(hardware.cores(), self._room() - 1)) > 0:
            in_parallel(load_one, peers[:count], count)
            peers = peers[count:]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
