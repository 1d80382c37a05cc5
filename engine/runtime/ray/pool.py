"""Dispatches shards to one Ray actor for each device, and a lost worker's shards again."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from ...artifacts.card import Card
from ...artifacts.folder import ReaderFolder
from ...backends.choice import Choice, RuntimeOptions, choose_runtime
from ...data.query import Query
from ...utils.errors import InputError, QaevalError, RunError, flag, one_line
from ...utils.progress import log
from ..pending_shard import AnsweredShard
from ..pipeline import Advance
from ..shards import join_shards
from .worker import Worker, WorkerConfig

ATTEMPTS = 3  # of one shard, and of loading one slot's worker
WAIT_SECONDS = 120  # for a free device
_CPU_WORKERS_A_NODE = 8  # each holds a copy of the weights
_GPU_SHARDS = 4  # at a time. More would fill batches better, and leave a small set to one GPU.
_CPU_PIECE = 64  # questions. A whole shard is minutes of one core, for which the others would wait at a set's end.
_CHUNK_BYTES = 32 << 20


def _nodes(resource: str) -> list[int]:
    return [count for node in ray.nodes() if node["Alive"] and (count := int(node["Resources"].get(resource, 0)))]


def _raise_own(error: RayError) -> None:
    """Pass on what a worker's code raised. What is left is the loss of a worker."""
    if isinstance(error, RayTaskError) and not isinstance(error.cause, OutOfMemoryError):
        if isinstance(error.cause, QaevalError):
            raise error.cause from None
        raise RunError(f"A Ray worker failed with {error.cause!r}. Install the same qaeval on every node.") from error


def choose_on_cluster(reader: Card | ReaderFolder, wishes: RuntimeOptions) -> Choice:
    """As `choose_runtime` on a worker. Each sees its own GPU as cuda:0."""
    if not _nodes("GPU"):
        if wishes.device == "cuda":
            raise InputError(f"{flag('device', 'cuda')}: Ray has no GPU to use. Give {flag('device', 'cpu')}.")
        return choose_runtime(reader, replace(wishes, device="cpu"))._replace(reason="Ray has no GPU")
    asked = ray.remote(num_gpus=1, num_cpus=0)(choose_runtime).remote(reader, wishes)
    try:
        return ray.get(asked, timeout=WAIT_SECONDS)
    except RayError as error:
        _raise_own(error)
        raise RunError(f"Ray gave no GPU in {WAIT_SECONDS} s. See what holds them with ray status.") from error


@dataclass(eq=False)
class _Shard:
    queries: list[Query]
    threshold: float | None
    attempts: int = 0
    answered: AnsweredShard | None = None


@dataclass(eq=False)
class WorkerSlot:
    """A device, and the actor that has it now."""

    cores: int
    actor: Any = None
    steps: Iterator[Any] | None = None  # the calls that are left before it can answer
    calls: dict[Any, _Shard | None] = field(default_factory=dict)
    failed_loads: int = 0
    began: float = 0.0  # when it was asked for; 0 once it has replied


class Pool:
    """Stands in for a `Pipeline`. Each worker is sent `files`, under their names."""

    def __init__(self, config: WorkerConfig, files: dict[str, Path]) -> None:
        self._on_gpu = config.runtime.device != "cpu"
        self._config, self._files = config, files
        self._depth = 2 if self._on_gpu else 1  # a GPU's next shard is tokenized while it works on this one
        if self._on_gpu:
            shares = [max(1, sum(_nodes("CPU")) // sum(_nodes("GPU")))] * sum(_nodes("GPU"))
        else:
            shares = [
                n // min(n, _CPU_WORKERS_A_NODE) for n in _nodes("CPU") for _ in range(min(n, _CPU_WORKERS_A_NODE))
            ]
        if not shares:
            raise RunError("The Ray cluster has no worker node. Start one with ray start --address.")
        self._slots = [WorkerSlot(cores) for cores in sorted(shares, reverse=True)]
        self._waiting: deque[_Shard] = deque()
        self._machine: dict[str, Any] = {}
        for slot in self._slots:
            self._start_worker(slot)

    @property
    def hardware(self) -> dict[str, Any]:
        return self._machine | {"cores": sum(slot.cores for slot in self._slots), "workers": len(self._slots)}

    def warm_up(self) -> None:
        """Each worker has done so as it loaded."""

    def load(self) -> None:
        """Wait for the workers to load. One that Ray has no room for may still join later."""
        while not self._ready() or any(slot.steps and not self._overdue(slot) for slot in self._slots):
            self._listen(lambda _: None)
        if len(self._ready()) < len(self._slots):
            log.warning("Only %d of Ray's %d devices are free, so those start.", len(self._ready()), len(self._slots))
        log.info("Ray workers: %d.", len(self._ready()))

    def answer(
        self, shards: Iterable[list[Query]], advance: Advance, threshold: float | None
    ) -> Generator[AnsweredShard, None, None]:
        """In order. Only a few shards for each worker are ever open."""
        if self._on_gpu:
            coming = join_shards(shards, _GPU_SHARDS)
        else:
            coming = (shard[at : at + _CPU_PIECE] for shard in shards for at in range(0, len(shard), _CPU_PIECE))
        opened = deque[_Shard]()
        while True:
            while len(opened) < 4 * len(self._slots) and (questions := next(coming, None)):
                opened.append(_Shard(questions, threshold))
                self._waiting.append(opened[-1])
                self._dispatch()
            if not opened:
                return
            if opened[0].answered:
                yield replace(opened[0].answered, queries=opened.popleft().queries)
            else:
                self._listen(advance)
                self._dispatch()

    def close(self) -> None:
        ray.wait([slot.actor.close.remote() for slot in self._slots], num_returns=len(self._slots), timeout=5)
        for slot in self._slots:
            ray.kill(slot.actor)

    def _ready(self) -> list[WorkerSlot]:
        return [slot for slot in self._slots if slot.actor and slot.steps is None]

    def _overdue(self, slot: WorkerSlot) -> bool:
        return 0 < slot.began < time.monotonic() - WAIT_SECONDS

    def _start_worker(self, slot: WorkerSlot) -> None:
        needs = {"num_gpus": 1, "num_cpus": 0} if self._on_gpu else {"num_cpus": slot.cores}
        slot.actor = ray.remote(max_concurrency=self._depth, **needs)(Worker).remote(slot.cores)
        slot.steps, slot.began = self._loading(slot.actor), time.monotonic()
        slot.calls = {next(slot.steps): None}

    def _loading(self, actor: Any) -> Iterator[Any]:
        """One chunk at a time, so that no machine holds a whole file in memory."""
        yield actor.__ray_ready__.remote()
        for name, path in self._files.items():
            with path.open("rb") as file:
                for offset in range(0, max(1, path.stat().st_size), _CHUNK_BYTES):
                    yield actor.receive.remote(name, offset, file.read(_CHUNK_BYTES))
        yield actor.load.remote(self._config)

    def _dispatch(self) -> None:
        while self._waiting and (free := [slot for slot in self._ready() if len(slot.calls) < self._depth]):
            slot, shard = min(free, key=lambda slot: len(slot.calls)), self._waiting.popleft()
            shard.attempts += 1
            slot.calls[slot.actor.answer.remote(shard.queries, shard.threshold)] = shard

    def _listen(self, advance: Advance) -> None:
        """Take in one reply, or one loss."""
        if all(map(self._overdue, self._slots)):
            raise RunError(f"Ray has given no worker for {WAIT_SECONDS} s. See ray status. The same command resumes.")
        owners = {call: slot for slot in self._slots for call in slot.calls}
        for call in ray.wait(list(owners), timeout=1)[0]:
            slot = owners[call]
            try:
                reply = ray.get(call)
            except RayError as error:
                _raise_own(error)
                self._replace(slot, error)
                continue
            slot.began = 0
            if shard := slot.calls.pop(call):
                shard.answered = reply
                advance(sum(question.size for question in shard.queries))
            elif slot.steps and (following := next(slot.steps, None)):
                slot.calls[following] = None
            else:
                slot.steps, slot.failed_loads, self._machine = None, 0, self._machine or reply

    def _replace(self, slot: WorkerSlot, error: RayError) -> None:
        lost = [shard for shard in slot.calls.values() if shard]
        slot.failed_loads += slot.steps is not None
        if max([slot.failed_loads, *(shard.attempts for shard in lost)]) >= ATTEMPTS:
            doing = f"on the shard that starts at question {lost[0].queries[0].id}" if lost else "while loading"
            cause = one_line(error)[-300:]
            raise RunError(
                f"Ray lost a worker {ATTEMPTS} times {doing} ({cause}). Check that each node has qaeval and enough "
                "memory. The same command resumes."
            ) from error
        log.warning("A Ray worker was lost. Another is started, and %d of its shards run again.", len(lost))
        self._waiting.extendleft(reversed(lost))
        ray.kill(slot.actor)
        self._start_worker(slot)
