"""One shard on its way from questions to answers: its distinct inputs, their windows, and what was found in them."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from ..backends.protocol import Recheck
from ..data.question import Question
from ..kinds.answers import Answer, blank_answer, close_windows, generated_answer, span_answer
from ..text.settings import Settings
from ..text.windows import WindowCutter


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


class PendingShard:
    def __init__(self, questions: list[Question], cutter: WindowCutter, settings: Settings) -> None:
        self._questions, self._text, self._settings = questions, cutter.text, settings
        firsts: dict[tuple[str, str], tuple[int, Question]] = {}
        self._inputs = [firsts.setdefault((q.text.strip(), q.context), (len(firsts), q))[0] for q in questions]
        self._prepared = cutter.prepare([question for _, question in firsts.values()])
        self.windows = [window for entry in self._prepared for window in entry.windows]
        self.lengths = [len(window.ids) for window in self.windows]
        ends = accumulate((len(entry.windows) for entry in self._prepared), initial=0)
        self.owned = [range(*pair) for pair in pairwise(ends)]  # each distinct input's windows
        self.characters_per_token = sum(question.size for question in questions) / max(sum(self.lengths), 1)
        self.outputs: list[Any] = [None] * len(self.windows)  # the jobs fill these
        self.jobs: list[Future[Work]] = []
        self._owners = [number for number, held in enumerate(self.owned) for _ in held]
        self._rechecked: set[int] = set()

    def mark_close_calls(self, windows: Iterable[int], recheck: Recheck) -> list[int]:
        """Which of `windows` have to be worked out again. Their questions have all of their outputs."""
        close = []
        for number in dict.fromkeys(self._owners[index] for index in windows):
            outputs, rule = self._outputs_of(number), self._settings.span_score
            if rule is None:
                found = [0] if outputs[0].margin < recheck.threshold else []
            else:
                found = close_windows(self._prepared[number], outputs, rule, recheck.threshold, recheck.reach)
            close += [self.owned[number][window] for window in found]
        self._rechecked.update(self._owners[index] for index in close)
        return close

    def collect(self) -> AnsweredShard:
        """Waits for the jobs."""
        done = [job.result() for job in self.jobs]
        answers = [self._answer(number) for number in range(len(self._prepared))]
        for number in self._rechecked:
            answers[number] = msgspec.structs.replace(answers[number], rechecked=True)
        work = Work(
            [seconds for job in done for seconds in job.seconds],
            sum(job.tokens for job in done),
            sum(job.padded_tokens for job in done),
        )
        return AnsweredShard(self._questions, [answers[number] for number in self._inputs], len(answers), work)

    def _outputs_of(self, number: int) -> list[Any]:
        return self.outputs[self.owned[number].start : self.owned[number].stop]

    def _answer(self, number: int) -> Answer:
        prepared, outputs, settings = self._prepared[number], self._outputs_of(number), self._settings
        if not outputs:
            return blank_answer(prepared)
        if settings.span_score is None:
            return generated_answer(prepared, outputs[0], self._text, settings.restore_text)
        return span_answer(prepared, outputs, settings.span_score, settings.max_answer_tokens)
