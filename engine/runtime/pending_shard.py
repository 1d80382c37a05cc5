"""One shard on its way from questions to answers: its distinct inputs, their windows, and what was found in them."""

from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import msgspec

from ..data.question import Question
from ..kinds.kind import Kind, make_answer
from ..text.prompts import Cutter
from ..types import Answer

A = TypeVar("A", Answer, str)  # a Python function gives only the text


@dataclass(frozen=True)
class Work:
    """What the backend did for one shard or job."""

    seconds: list[float]  # each job's time, from tokens in to answers out
    tokens: int  # without padding
    padded_tokens: int


@dataclass(frozen=True)
class AnsweredShard(Generic[A]):
    questions: list[Question]
    answers: list[A]
    computed: int  # the other questions repeat an earlier one's input
    work: Work


class PendingShard:
    def __init__(self, questions: list[Question], cutter: Cutter, kind: Kind) -> None:
        self._questions, self.cutter, self._kind = questions, cutter, kind
        firsts: dict[object, tuple[int, Question]] = {}
        self._inputs = [
            firsts.setdefault((q.text.strip(), q.context, q.passages), (len(firsts), q))[0] for q in questions
        ]
        self.prepared = cutter.prepare([question for _, question in firsts.values()])
        self.windows = [window for entry in self.prepared for window in entry.windows]
        self.lengths = [len(window.ids) for window in self.windows]
        ends = accumulate((len(entry.windows) for entry in self.prepared), initial=0)
        self.owned = [range(*pair) for pair in pairwise(ends)]  # each distinct input's windows
        self.characters_per_token = sum(question.size for question in questions) / max(sum(self.lengths), 1)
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
        return AnsweredShard(self._questions, [answers[number] for number in self._inputs], len(answers), work)

    def outputs_of(self, number: int) -> list[Any]:
        return self.outputs[self.owned[number].start : self.owned[number].stop]

    def _answer(self, number: int) -> Answer:
        prepared, outputs, cutter = self.prepared[number], self.outputs_of(number), self.cutter
        if not outputs:
            return make_answer(prepared)
        return self._kind.answer(prepared, outputs, cutter.tokenizer, cutter.settings)
