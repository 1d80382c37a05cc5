"""Answers shards in order. The calling thread reads and tokenizes ahead while the backend's streams compute."""

import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..artifacts.card import Card
from ..artifacts.folder import ReaderFolder
from ..backends.choice import Runtime
from ..backends.protocol import MAX_HALVINGS, Backend, Batch, OutOfMemoryError, require_finite
from ..data.question import Question
from ..kinds.greedy import generate
from ..text.settings import Settings
from ..text.tokenizer import stored_tokenizer
from ..text.windows import Window, WindowCutter
from ..utils.progress import log
from .batching import Group, group_windows, plan_jobs
from .loading import open_backend
from .pending_shard import AnsweredShard, PendingShard, Work

Advance = Callable[[float], None]  # told of characters answered


class Pipeline:
    def __init__(
        self, card: Card, cutter: WindowCutter, settings: Settings, backend: Backend, batch_size: int | None
    ) -> None:
        self._card, self._cutter, self._settings, self._backend = card, cutter, settings, backend
        self._batch_size = batch_size
        self._most_tokens, self._halvings = sys.maxsize, 0

    @classmethod
    def open(
        cls,
        reader: ReaderFolder,
        graphs: Path | None,
        runtime: Runtime,
        settings: Settings,
        batch_size: int | None,
        cache: Path,
    ) -> "Pipeline":
        """`graphs` is the folder of the runtime's graphs."""
        cutter = WindowCutter(
            stored_tokenizer(reader.path), settings
        )  # it may refuse the template, so it goes before the slow part
        backend = open_backend(reader, graphs, runtime, settings.length, batch_size == 1, cache)
        return cls(reader.card, cutter, settings, backend, batch_size)

    @property
    def recheck_threshold(self) -> float | None:
        recheck = self._backend.limits.recheck
        return recheck.threshold if recheck else None

    def warm_up(self) -> None:
        """Pay first-call costs before any clock runs."""
        count = self._backend.limits.streams
        for _ in self.answer([[Question("warm-up", "", f"It is {n}.") for n in range(count)]]):
            pass

    def answer(
        self, shards: Iterable[list[Question]], advance: Advance = lambda _: None
    ) -> Generator[AnsweredShard, None, None]:
        """Closing the generator cancels the work that it has submitted ahead."""
        pending: deque[PendingShard] = deque()
        try:
            for shard in shards:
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

    def _can_wait(self, pending: deque[PendingShard]) -> bool:
        later_jobs = sum(len(shard.jobs) for shard in pending) - len(pending[0].jobs)
        return later_jobs >= self._backend.limits.streams or all(job.done() for job in pending[0].jobs)

    def _submit(self, questions: list[Question], advance: Advance) -> PendingShard:
        shard, limits = PendingShard(questions, self._cutter, self._settings), self._backend.limits
        # A close call shows only in all of a question's windows, so one job must hold them.
        batch_size = self._batch_size or (1 if limits.recheck and not self._card.generative else None)
        for job in plan_jobs(shard.owned, shard.lengths, limits, batch_size):
            shard.jobs.append(self._backend.threads.submit(self._work, shard, job, advance))
        return shard

    def _work(self, shard: PendingShard, job: list[Group], advance: Advance) -> Work:
        began, limits, lengths = time.perf_counter(), self._backend.limits, shard.lengths

        def compute(backend: Backend, groups: Iterable[Group]) -> None:
            for group in groups:
                found = self._compute(backend, [shard.windows[i] for i in group], limits.width(lengths[group[0]]))
                for index, output in zip(group, found, strict=True):
                    shard.outputs[index] = output

        indices = [index for group in job for index in group]
        compute(self._backend, job)
        if limits.recheck:
            close = shard.mark_close_calls(indices, limits.recheck)
            compute(limits.recheck.backend, group_windows(close, lengths, limits, len(close)))
        seconds, tokens = time.perf_counter() - began, sum(lengths[index] for index in indices)
        advance(tokens * shard.characters_per_token)
        padded = (lengths[index if limits.widths > 1 else group[0]] for group in job for index in group)
        return Work([seconds], tokens, sum(map(limits.width, padded)))

    def _compute(self, backend: Backend, windows: Sequence[Window], width: int) -> Sequence[Any]:
        """One output for each window. Running out of memory halves this batch and all later ones."""
        while True:
            rows = max(1, min(len(windows), self._most_tokens // width))
            try:
                parts = (windows[at : at + rows] for at in range(0, len(windows), rows))
                return [output for part in parts for output in self._call(backend, part, width)]
            except OutOfMemoryError as error:
                if rows == 1 or self._halvings == MAX_HALVINGS:
                    raise OutOfMemoryError(
                        f"{error} A batch of {rows} by {width} tokens does not fit. Free some memory, lower "
                        "--length, or give --device cpu."
                    ) from None
            self._halvings += 1
            self._most_tokens = rows // 2 * width
            log.warning(
                "Out of memory, so batches are halved to %d tokens (%d of %d times).",
                *(self._most_tokens, self._halvings, MAX_HALVINGS),
            )

    def _call(self, backend: Backend, windows: Sequence[Window], width: int) -> Sequence[Any]:
        batch, cap = Batch.of(windows, width, self._card.pad_token), self._settings.max_answer_tokens
        if self._card.generative:
            return generate(backend, batch, self._card, cap)
        spans = backend.spans(batch, cap)
        require_finite(spans.score, spans.margin, spans.log_probability)
        return list(zip(*(column.tolist() for column in spans), strict=True))
