"""One checkpoint's benchmark: settings and agreement, which are remembered, and then the timed passes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean, median

import msgspec

from qaeval.engine.data.question import Question
from qaeval.engine.metrics import score_answer

from .peers import REFERENCE, BenchmarkCase, CannotRunError, Peer, Setting

_SINGLE_QUESTIONS = 12


class Entry(msgspec.Struct):
    tool: str
    variant: str
    setting: Setting
    f1: float
    same: float  # percent of the answers that equal fp32's
    rates: list[float] = []  # questions per second, one for each pass
    latency_ms: float = 0.0  # of one question alone, the median
    memory: int | None = None

    @property
    def rate(self) -> float:
        return median(self.rates)

    def __str__(self) -> str:
        return f"{self.tool} {self.variant}"


class BenchmarkResult(msgspec.Struct):
    checkpoint: str
    set: str
    length: int
    timed: int  # questions
    compared: int
    entries: list[Entry]
    absent: dict[str, str]  # who could not run, and why
    product_shares: dict[str, float] = {}  # by precision: qaeval's share of the machine's matrix-product rate


def measure(
    case: BenchmarkCase, peers: list[Peer], name: str, questions: list[Question], timed: list[Question], passes: int
) -> BenchmarkResult:
    """Agreement is over all `questions`, and speed over `timed`. Each pass has a new process."""
    pairs, sample = ([(question.text, question.context) for question in some] for some in (questions, timed))
    entries: dict[Peer, Entry] = {}
    absent: dict[str, str] = {}

    @contextmanager
    def unless_it_fails(who: Peer) -> Iterator[None]:
        try:
            yield
        except CannotRunError as error:
            if who == REFERENCE:
                sys.exit(f"Error: {who}, the reference for agreement, cannot run: {error}")
            absent[str(who)] = str(error)
            entries.pop(who, None)

    expected: list[str] = []
    for who in peers:
        with unless_it_fails(who):
            setting = case.best_setting(who, sample)
            answers = case.remembered(who, pairs, setting.streams, [setting.batch_size]).answers
            expected = answers if who == REFERENCE else expected
            f1 = fmean(score_answer(text, q.answers)[1] for text, q in zip(answers, questions, strict=True))
            same = 100 * fmean(a == b for a, b in zip(answers, expected, strict=True))
            alone = case.run(who, sample[:_SINGLE_QUESTIONS], 1, [1], one_by_one=True)
            entries[who] = Entry(who.tool, who.variant, setting, f1, same, latency_ms=1000 * median(alone.seconds))
    for number in range(passes):
        print(f"  pass {number + 1} of {passes}", file=sys.stderr)
        for who, entry in list(entries.items()):
            with unless_it_fails(who):
                outcome = case.run(who, sample, entry.setting.streams, [entry.setting.batch_size])
                entry.rates.append(len(sample) / outcome.seconds[0])
                entry.memory = outcome.memory
    return BenchmarkResult(case.checkpoint, name, case.length, len(sample), len(pairs), list(entries.values()), absent)
