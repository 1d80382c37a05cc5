"""Answers shards in order. The calling thread reads and tokenizes ahead while the backend's streams compute."""

import copy
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec

from ..artifacts.card import Card
from ..backends.protocol import Backend
from ..data.query import Query
from ..kinds import kind_of
from ..text.settings import Settings
from ..text.tokenizer import Tokenizer
from ..text.windows import Cutter
from ..utils.errors import flag
from ..utils.progress import log
from .batching import Group, plan_jobs
from .pending_shard import AnsweredShard, PendingShard, Work
from .runner import BackendRunner, Runner
from .shards import join_shards

Advance = Callable[[float], None]  # told of characters answered


@contextmanager
def quick_thread_switches() -> Iterator[None]:
    """By default a stream waits up to 5 ms for the interpreter after each device call, which outlasts a GPU's step."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


class Pipeline:
    def __init__(self, card: Card, cutter: Cutter, runner: Runner, batch_size: int | None = None) -> None:
        self._kind, self._cutter, self._runner, self._backend = kind_of(card), cutter, runner, runner.backend
        self._batch_size = batch_size or (1 if runner.whole_questions else None)

    @classmethod
    def on(cls, backend: Backend, card: Card, tokenizer: Tokenizer, settings: Settings) -> "Pipeline":
        """On a backend that is already open."""
        return cls(card, kind_of(card).cutter(tokenizer, settings), BackendRunner(backend, card, settings))

    @property
    def settings(self) -> Settings:
        return self._cutter.settings

    @property
    def shares_contexts(self) -> bool:
        return self._backend.limits.shares_prefixes

    def with_top_k(self, top_k: int | None) -> "Pipeline":
        """On the same backends, whose work does not depend on it."""
        if "top_k" in self._kind.foreign_options:
            log.warning(f"This reader is generative and writes one answer, so {flag('top-k')} does not apply to it.")
        other = copy.copy(self)
        other._cutter = copy.copy(self._cutter)
        other._cutter.settings = msgspec.structs.replace(self._cutter.settings, top_k=top_k)
        return other

    def warm_up(self) -> None:
        """Pay first-call costs before any clock runs."""
        count = self._backend.limits.streams
        for _ in self.answer([[Query("warm-up", "", f"It is {n}.") for n in range(count)]]):
            pass

    def answer(
        self, shards: Iterable[Sequence[Query]], advance: Advance = lambda _: None, threshold: float | None = None
    ) -> Generator[AnsweredShard, None, None]:
        """Shards that are batched together come back as one. Closing the generator cancels the work ahead."""
        pending: deque[PendingShard] = deque()
        prepared = self._prepared(shards, threshold)
        try:
            for shard in prepared:
                pending.append(self._submit(shard, advance))
                # Wait for the oldest shard only once the later ones can keep every stream busy.
                while len(pending) > 1 and self._can_wait(pending):
                    yield pending[0].collect()
                    pending.popleft()
            while pending:
                yield pending[0].collect()
                pending.popleft()
        finally:
            for submitted in pending:
                for job in submitted.jobs:
                    job.cancel()
            prepared.close()

    def _prepared(
        self, shards: Iterable[Sequence[Query]], threshold: float | None
    ) -> Generator[PendingShard, None, None]:
        """A GPU outruns one host thread, so a second reads and tokenizes while the caller scores."""
        limits = self._backend.limits
        together = 1 if self._batch_size else limits.shards
        prepared = (
            PendingShard(joined, self._cutter, self._kind, threshold) for joined in join_shards(shards, together)
        )
        if together == 1:
            yield from prepared
            return
        with ThreadPoolExecutor(1) as reading:
            coming = reading.submit(next, prepared, None)
            while shard := coming.result():
                coming = reading.submit(next, prepared, None)
                yield shard

    def _can_wait(self, pending: deque[PendingShard]) -> bool:
        later_jobs = sum(len(shard.jobs) for shard in pending) - len(pending[0].jobs)
        return later_jobs >= self._backend.limits.streams or all(job.done() for job in pending[0].jobs)

    def _submit(self, shard: PendingShard, advance: Advance) -> PendingShard:
        for job in plan_jobs(shard.owned, shard.lengths, self._backend.limits, self._batch_size):
            shard.jobs.append(self._backend.threads.submit(self._work, shard, job, advance))
        return shard

    def _work(self, shard: PendingShard, job: list[Group], advance: Advance) -> Work:
        began, limits, lengths = time.perf_counter(), self._backend.limits, shard.lengths

        self._runner.run(shard, job)
        seconds, tokens = time.perf_counter() - began, sum(lengths[index] for group in job for index in group)
        advance(tokens * shard.characters_per_token)
        padded = (lengths[index if limits.widths > 1 else group[0]] for group in job for index in group)
        return Work([seconds], tokens, sum(map(limits.width, padded)))
