"""Deals shards out to one Ray actor for each device, and deals a lost worker's shards again."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from ...backends.choice import BackendName, Runtime, asks_for_cpu, choose_runtime
from ...data.question import Question
from ...errors import InputError, QaevalError, RunError, one_line
from ...progress import log
from ...readers.card import Card
from ...readers.folder import Precision
from ..open_shard import AnsweredShard
from ..pipeline import Advance
from ..shards import SHARD_QUESTIONS
from .worker import Order, Worker

ATTEMPTS = 3  # of one shard, and of loading one place's worker
WAIT_SECONDS = 120  # for a free device
_CPU_WORKERS_A_NODE = 8  # each holds a copy of the weights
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


def choose_on_cluster(
    card: Card, backend: BackendName | None, device: str | None, precision: Precision | None, recheck: bool = True
) -> tuple[Runtime, str]:
    """As `choose_runtime` on a worker. Each sees its own GPU as cuda:0."""
    if device not in (None, "cpu", "cuda"):
        raise InputError(f"--device {device} names one GPU, and --ray uses all. Give cuda, or leave --ray out.")
    if asks_for_cpu(device, precision) or not _nodes("GPU"):
        if device == "cuda":
            raise InputError("--device cuda: Ray has no GPU to use. Give --device cpu.")
        return choose_runtime(card, backend, "cpu", precision, recheck)[0], "on Ray's cores"
    asked = ray.remote(num_gpus=1, num_cpus=0)(choose_runtime).remote(card, backend, device, precision, recheck)
    try:
        return ray.get(asked, timeout=WAIT_SECONDS)
    except RayError as error:
        _raise_own(error)
        raise RunError(f"Ray gave no GPU in {WAIT_SECONDS} s. See what holds them with ray status.") from error


@dataclass(eq=False)
class _Shard:
    questions: list[Question]
    attempts: int = 0
    answered: AnsweredShard | None = None


@dataclass(eq=False)
class _Place:
    """A device, and the actor that has it now."""

    cores: int
    actor: Any = None
    steps: Iterator[Any] | None = None  # the calls that are left before it can answer
    calls: dict[Any, _Shard | None] = field(default_factory=dict)
    failed_loads: int = 0
    began: float = 0.0  # when it was asked for; 0 once it has replied


class Pool:
    """Stands in for a `Pipeline`. Each worker is sent `files`, under their names."""

    def __init__(self, order: Order, files: dict[str, Path]) -> None:
        self._on_gpu = order.runtime.device != "cpu"
        self._order, self._files = order, files
        self._depth = 2 if self._on_gpu else 1  # a GPU's next shard is tokenized while it works on this one
        if self._on_gpu:
            shares = [max(1, sum(_nodes("CPU")) // sum(_nodes("GPU")))] * sum(_nodes("GPU"))
        else:
            shares = [
                n // min(n, _CPU_WORKERS_A_NODE) for n in _nodes("CPU") for _ in range(min(n, _CPU_WORKERS_A_NODE))
            ]
        if not shares:
            raise RunError("The Ray cluster has no worker node. Start one with ray start --address.")
        self._places = [_Place(cores) for cores in sorted(shares, reverse=True)]
        self._waiting: deque[_Shard] = deque()
        self._machine: dict[str, Any] = {}
        for place in self._places:
            self._hire(place)

    @property
    def hardware(self) -> dict[str, Any]:
        return self._machine | {"cores": sum(place.cores for place in self._places), "workers": len(self._places)}

    def warm_up(self) -> None:
        """Each worker has done so as it loaded."""

    def load(self) -> None:
        """Wait for the workers to load. One that Ray has no room for may still join later."""
        while not self._ready() or any(place.steps and not self._overdue(place) for place in self._places):
            self._listen(lambda _: None)
        if len(self._ready()) < len(self._places):
            log.warning("Only %d of Ray's %d devices are free, so those start.", len(self._ready()), len(self._places))
        log.info("Ray workers: %d.", len(self._ready()))

    def answer(self, shards: Iterable[list[Question]], advance: Advance) -> Generator[AnsweredShard, None, None]:
        """In order. Only a few shards for each worker are ever open."""
        size = SHARD_QUESTIONS if self._on_gpu else _CPU_PIECE
        coming = (shard[at : at + size] for shard in shards for at in range(0, len(shard), size))
        opened = deque[_Shard]()
        while True:
            while len(opened) < 4 * len(self._places) and (questions := next(coming, None)):
                opened.append(_Shard(questions))
                self._waiting.append(opened[-1])
                self._deal()
            if not opened:
                return
            if opened[0].answered:
                yield replace(opened[0].answered, questions=opened.popleft().questions)
            else:
                self._listen(advance)
                self._deal()

    def close(self) -> None:
        ray.wait([place.actor.close.remote() for place in self._places], num_returns=len(self._places), timeout=5)
        for place in self._places:
            ray.kill(place.actor)

    def _ready(self) -> list[_Place]:
        return [place for place in self._places if place.actor and place.steps is None]

    def _overdue(self, place: _Place) -> bool:
        return 0 < place.began < time.monotonic() - WAIT_SECONDS

    def _hire(self, place: _Place) -> None:
        needs = {"num_gpus": 1, "num_cpus": 0} if self._on_gpu else {"num_cpus": place.cores}
        place.actor = ray.remote(max_concurrency=self._depth, **needs)(Worker).remote(place.cores)
        place.steps, place.began = self._loading(place.actor), time.monotonic()
        place.calls = {next(place.steps): None}

    def _loading(self, actor: Any) -> Iterator[Any]:
        """One chunk at a time, so that no machine holds a whole file in memory."""
        yield actor.__ray_ready__.remote()
        for name, path in self._files.items():
            with path.open("rb") as file:
                for offset in range(0, max(1, path.stat().st_size), _CHUNK_BYTES):
                    yield actor.receive.remote(name, offset, file.read(_CHUNK_BYTES))
        yield actor.load.remote(self._order)

    def _deal(self) -> None:
        while self._waiting and (free := [place for place in self._ready() if len(place.calls) < self._depth]):
            place, shard = min(free, key=lambda place: len(place.calls)), self._waiting.popleft()
            shard.attempts += 1
            place.calls[place.actor.answer.remote(shard.questions)] = shard

    def _listen(self, advance: Advance) -> None:
        """Take in one reply, or one loss."""
        if all(map(self._overdue, self._places)):
            raise RunError(f"Ray has given no worker for {WAIT_SECONDS} s. See ray status. The same command resumes.")
        owners = {call: place for place in self._places for call in place.calls}
        for call in ray.wait(list(owners), timeout=1)[0]:
            place = owners[call]
            try:
                reply = ray.get(call)
            except RayError as error:
                _raise_own(error)
                self._replace(place, error)
                continue
            place.began = 0
            if shard := place.calls.pop(call):
                shard.answered = reply
                advance(sum(question.size for question in shard.questions))
            elif place.steps and (following := next(place.steps, None)):
                place.calls[following] = None
            else:
                place.steps, place.failed_loads, self._machine = None, 0, self._machine or reply

    def _replace(self, place: _Place, error: RayError) -> None:
        lost = [shard for shard in place.calls.values() if shard]
        place.failed_loads += place.steps is not None
        if max([place.failed_loads, *(shard.attempts for shard in lost)]) >= ATTEMPTS:
            doing = f"on the shard that starts at question {lost[0].questions[0].id}" if lost else "while loading"
            cause = one_line(error)[-300:]
            raise RunError(
                f"Ray lost a worker {ATTEMPTS} times {doing} ({cause}). Check that each node has qaeval and enough "
                "memory. The same command resumes."
            ) from error
        log.warning("A Ray worker was lost. Another is started, and %d of its shards run again.", len(lost))
        self._waiting.extendleft(reversed(lost))
        ray.kill(place.actor)
        self._hire(place)
