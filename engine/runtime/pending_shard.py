"""One shard on its way from queries to answers: its windows, and what was found in them."""

from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from ..data.query import Query
from ..kinds.kind import Kind, make_answer
from ..text.windows import Cutter
from ..types import Answer


@dataclass(frozen=True)
class Work:
    """What the backend did for one shard or job."""

    seconds: list[float]  # each job's time, from tokens in to answers out
    tokens: int  # without padding
    padded_tokens: int


@dataclass(frozen=True)
class AnsweredShard:
    queries: list[Query]
    answers: list[Answer]  # before any no-answer threshold
    least_lengths: list[int]  # as `Prepared` has them
    work: Work


class PendingShard:
    def __init__(self, queries: list[Query], cutter: Cutter, kind: Kind, threshold: float | None = None) -> None:
        """A no-answer score near `threshold` is a close call."""
        self._queries, self.cutter, self._kind, self.threshold = queries, cutter, kind, threshold
        self.prepared = cutter.prepare(queries)
        self.windows = [window for entry in self.prepared for window in entry.windows]
        self.lengths = [len(window.ids) for window in self.windows]
        ends = accumulate((len(entry.windows) for entry in self.prepared), initial=0)
        self.owned = [range(*pair) for pair in pairwise(ends)]  # each query's windows
        self.characters_per_token = sum(query.size for query in queries) / max(sum(self.lengths), 1)
        self.outputs: list[Any] = [None] * len(self.windows)  # the jobs fill these
        self.jobs: list[Future[Work]] = []
        self.owners = [number for number, held in enumerate(self.owned) for _ in held]
        self.rechecked: set[int] = set()

    def collect(self) -> AnsweredShard:
        """Waits for the jobs."""
        done = [job.result() for job in self.jobs]
        answers = [self._answer(number) for number in range(len(self.prepared))]
        for number in self.rechecked:
            answers[number] = msgspec.structs.replace(answers[number], rechecked=True)
        work = Work(
            [seconds for job in done for seconds in job.seconds],
            sum(job.tokens for job in done),
            sum(job.padded_tokens for job in done),
        )
        return AnsweredShard(self._queries, answers, [entry.least_length for entry in self.prepared], work)

    def outputs_of(self, number: int) -> list[Any]:
        return self.outputs[self.owned[number].start : self.owned[number].stop]

    def _answer(self, number: int) -> Answer:
        prepared, outputs, cutter = self.prepared[number], self.outputs_of(number), self.cutter
        if not outputs:
            return make_answer(prepared)
        return self._kind.answer(prepared, outputs, cutter.tokenizer, cutter.settings)
