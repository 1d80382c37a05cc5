"""The sums over one set's records that fill `results.json`."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..artifacts.seen import Seen
from ..data.sets import QuestionSet
from ..runtime.pending_shard import AnsweredShard
from .abstention import Curve, Outcome
from .records import Record
from .results import Latency, PartScores, SetResult, SetScores, ratio


@dataclass
class _Part:
    questions: int = 0
    em: float = 0.0
    f1: float = 0.0

    def scores(self) -> PartScores:
        return PartScores(self.questions, ratio(self.em, self.questions), ratio(self.f1, self.questions))


@dataclass
class Tally:
    """Running sums over one set's records, and over the work done for it in this process."""

    source: QuestionSet
    threshold: float | None = None  # of the no-answer score
    questions: int = 0
    scored: int = 0
    missing: int = 0
    em: float = 0.0
    f1: float = 0.0
    contains: float = 0.0
    with_passages: int = 0
    in_context: int = 0
    has_answer: _Part = field(default_factory=_Part)  # these four are kept only with unanswerable questions
    no_answer: _Part = field(default_factory=_Part)
    outcomes: "array[float]" = field(default_factory=lambda: array("d"))
    has_scores: bool = False
    windowed: int = 0
    truncated: int = 0
    questions_cut: int = 0
    blank_contexts: int = 0
    hit_cap: int = 0
    rechecked: int = 0
    computed: int = 0
    tokens: int = 0
    padded_tokens: int = 0
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self.questions += 1
            if record.f1 is not None:
                self._add_scored(record)
            self.missing += record.prediction is None
            self.windowed += (record.windows or 0) > 1
            self.blank_contexts += record.windows == 0
            self.truncated += bool(record.truncated)
            self.questions_cut += bool(record.question_cut)
            self.hit_cap += bool(record.hit_cap)
            self.rechecked += bool(record.rechecked)

    def _add_scored(self, record: Record) -> None:
        assert record.em is not None and record.f1 is not None
        rule, contains = self.source.rule, record.contains
        if contains is None:  # the first release did not record it
            contains = rule.score(record.prediction or "", record.answers).contains
        self.scored += 1
        self.em += record.em
        self.f1 += record.f1
        self.contains += contains
        self.with_passages += record.answer_in_context is not None
        self.in_context += bool(record.answer_in_context)
        if rule.squad2:
            part = self.no_answer if record.unanswerable else self.has_answer
            part.questions, part.em, part.f1 = part.questions + 1, part.em + record.em, part.f1 + record.f1
            self.outcomes.extend(Outcome.of(record, rule))
            self.has_scores |= record.no_answer_score is not None

    def add_work(self, shard: AnsweredShard) -> None:
        self.computed += shard.computed
        self.tokens += shard.work.tokens
        self.padded_tokens += shard.work.padded_tokens
        self.latencies += shard.work.seconds

    def scores(self) -> SetScores:
        source, curve = self.source, Curve.of(np.reshape(self.outcomes, (-1, 3))) if self.has_scores else None
        return SetScores(
            questions=self.questions,
            scored=self.scored,
            missing=self.missing,
            em=ratio(self.em, self.scored),
            f1=ratio(self.f1, self.scored),
            official=source.official,
            partial=source.partial,
            fingerprint=source.fingerprint,
            contains=ratio(self.contains, self.scored),
            answer_in_context=ratio(100 * self.in_context, self.with_passages),
            has_answer=self.has_answer.scores() if source.rule.squad2 else None,
            no_answer=self.no_answer.scores() if source.rule.squad2 else None,
            no_answer_threshold=self.threshold,
            best_f1=float(curve.f1[curve.best()]) if curve else None,
            best_f1_threshold=float(curve.thresholds[curve.best()]) if curve else None,
        )

    def result(self, seen: Seen | None = None) -> SetResult:
        in_training, in_dev = seen.count(self.source.inputs) if seen else (0, 0)
        percentiles = (1000 * np.percentile(self.latencies, (50, 95, 99))).tolist() if self.latencies else [None] * 3
        return SetResult(
            **msgspec.structs.asdict(self.scores()),
            computed=self.computed,
            reused=self.questions - self.computed,
            seconds=self.seconds,
            questions_per_s=ratio(self.computed, self.seconds),
            tokens_per_s=ratio(self.tokens, self.seconds) if self.tokens else None,
            latency_ms=Latency(*percentiles),
            mean_batch_size=ratio(self.computed, len(self.latencies)),
            padding=ratio(self.padded_tokens - self.tokens, self.padded_tokens),
            windowed=self.windowed,
            truncated=self.truncated,
            questions_cut=self.questions_cut,
            blank_contexts=self.blank_contexts,
            hit_cap=self.hit_cap,
            rechecked=self.rechecked,
            seen_in_training=in_training,
            seen_in_dev=in_dev,
        )
