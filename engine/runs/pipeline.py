"""Answers shards in order. The calling thread reads and tokenizes ahead while the backend's streams compute."""

import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from ..backends.contract import MAX_HALVINGS, Backend, Batch, OutOfMemoryError, Recheck, require_finite
from ..data.question import Question
from ..progress import log
from ..readers.answers import Answer, blank_answer, close_windows, generated_answer, span_answer
from ..readers.card import Card
from ..readers.greedy import generate
from ..readers.settings import Settings
from ..readers.windows import Prepared, Window, WindowCutter
from .batching import Group, group_windows, plan_jobs

Advance = Callable[[float], None]  # told of characters answered


@dataclass(frozen=True)
class Work:
    """What the backend did for one shard or job."""

    seconds: list[float]  # each job's time, from tokens in to answers out
    tokens: int  # without padding
    padded_tokens: int


@dataclass(frozen=True)
class AnsweredShard:
    questions: list[Question]
    answers: list[Answer]
    computed: int  # the other questions repeat an earlier one's input
    work: Work


@dataclass(frozen=True)
class _Submitted:
    questions: list[Question]
    distinct: list[int]  # for each question, its entry in `prepared`
    prepared: list[Prepared]
    windows: list[range]  # for each prepared question, its entries in `outputs`
    outputs: list[Any]  # filled by the jobs
    rechecked: set[int]  # likewise: entries in `prepared`
    jobs: list[Future[Work]]


class Pipeline:
    def __init__(
        self, card: Card, cutter: WindowCutter, settings: Settings, backend: Backend, batch_size: int | None
    ) -> None:
        self._card, self._cutter, self._settings, self._backend = card, cutter, settings, backend
        self._batch_size = batch_size
        self._most_tokens, self._halvings = sys.maxsize, 0

    def warm_up(self) -> None:
        """Pay first-call costs before any clock runs."""
        count = self._backend.limits.streams
        for _ in self.answer([[Question("warm-up", "", f"It is {n}.") for n in range(count)]]):
            pass

    def answer(
        self, shards: Iterable[list[Question]], advance: Advance = lambda _: None
    ) -> Generator[AnsweredShard, None, None]:
        """Closing the generator cancels the work that it has submitted ahead."""
        pending: deque[_Submitted] = deque()
        try:
            for shard in shards:
                pending.append(self._submit(shard, advance))
                # Wait for the oldest shard only once the later ones can keep every stream busy.
                while len(pending) > 1 and self._can_wait(pending):
                    yield self._collect(pending[0])
                    pending.popleft()
            while pending:
                yield self._collect(pending[0])
                pending.popleft()
        finally:
            for submitted in pending:
                for job in submitted.jobs:
                    job.cancel()

    def _can_wait(self, pending: deque[_Submitted]) -> bool:
        later_jobs = sum(len(submitted.jobs) for submitted in pending) - len(pending[0].jobs)
        return later_jobs >= self._backend.limits.streams or all(job.done() for job in pending[0].jobs)

    def _submit(self, questions: list[Question], advance: Advance) -> _Submitted:
        firsts: dict[tuple[str, str], tuple[int, Question]] = {}
        distinct = [firsts.setdefault((q.text.strip(), q.context), (len(firsts), q))[0] for q in questions]
        prepared = self._cutter.prepare([question for _, question in firsts.values()])
        windows = [window for entry in prepared for window in entry.windows]
        lengths = [len(window.ids) for window in windows]
        owned = [range(*ends) for ends in pairwise(accumulate((len(p.windows) for p in prepared), initial=0))]
        outputs: list[Any] = [None] * len(windows)
        characters_per_token = sum(question.size for question in questions) / max(sum(lengths), 1)
        owners = [number for number, held in enumerate(owned) for _ in held]
        rechecked: set[int] = set()
        limits = self._backend.limits

        def compute(backend: Backend, groups: Iterable[Group]) -> None:
            for group in groups:
                found = self._compute(backend, [windows[i] for i in group], limits.width(lengths[group[0]]))
                for index, output in zip(group, found, strict=True):
                    outputs[index] = output

        def run(job: list[Group]) -> Work:
            began = time.perf_counter()
            compute(self._backend, job)
            if limits.recheck:
                close = [
                    owned[number][window]
                    for number in dict.fromkeys(owners[index] for group in job for index in group)
                    for window in self._close_calls(
                        prepared[number], [outputs[i] for i in owned[number]], limits.recheck
                    )
                ]
                compute(limits.recheck.backend, group_windows(close, lengths, limits, len(close)))
                rechecked.update(owners[index] for index in close)
            seconds = time.perf_counter() - began
            tokens = sum(lengths[index] for group in job for index in group)
            advance(tokens * characters_per_token)
            return Work([seconds], tokens, sum(limits.width(lengths[group[0]]) * len(group) for group in job))

        # A close call shows only in all of a question's windows, so one job must hold them.
        batch_size = self._batch_size or (1 if limits.recheck and not self._card.generative else None)
        jobs = [self._backend.threads.submit(run, job) for job in plan_jobs(owned, lengths, limits, batch_size)]
        return _Submitted(questions, distinct, prepared, owned, outputs, rechecked, jobs)

    def _close_calls(self, prepared: Prepared, outputs: list[Any], recheck: Recheck) -> list[int]:
        """Which of one question's windows have to be worked out again."""
        if self._settings.span_score is None:
            return [0] if outputs[0].margin < recheck.threshold else []
        return close_windows(prepared, outputs, self._settings.span_score, recheck.threshold, recheck.reach)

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

    def _collect(self, shard: _Submitted) -> AnsweredShard:
        done = [job.result() for job in shard.jobs]
        answers = [
            self._answer(prepared, shard.outputs[owned.start : owned.stop])
            for prepared, owned in zip(shard.prepared, shard.windows, strict=True)
        ]
        for number in shard.rechecked:
            answers[number] = msgspec.structs.replace(answers[number], rechecked=True)
        work = Work(
            [seconds for job in done for seconds in job.seconds],
            sum(job.tokens for job in done),
            sum(job.padded_tokens for job in done),
        )
        return AnsweredShard(shard.questions, [answers[i] for i in shard.distinct], len(answers), work)

    def _answer(self, prepared: Prepared, outputs: list[Any]) -> Answer:
        if not outputs:
            return blank_answer(prepared)
        if self._settings.span_score is None:
            return generated_answer(prepared, outputs[0], self._cutter.text)
        return span_answer(prepared, outputs, self._settings.span_score, self._settings.max_answer_tokens)
