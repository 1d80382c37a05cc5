"""The fields of `results.json`, and the sums that fill them."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from ..artifacts.card import Training
from ..artifacts.seen import Seen
from ..data.catalog import DOMAINS, Domain
from ..data.sets import Data, QuestionSet
from ..runtime.pending_shard import AnsweredShard
from ..text.settings import Length, Settings
from ..utils.storage import Document
from .records import Record


class SetScores(msgspec.Struct, frozen=True, kw_only=True):
    questions: int
    scored: int  # questions that have a gold answer
    missing: int  # questions that have no prediction
    em: float | None
    f1: float | None
    official: bool
    partial: bool
    fingerprint: str


class Latency(msgspec.Struct, frozen=True):
    p50: float | None
    p95: float | None
    p99: float | None


class SetResult(SetScores, frozen=True, kw_only=True):
    computed: int
    reused: int
    seconds: float
    questions_per_s: float | None
    tokens_per_s: float | None
    latency_ms: Latency
    mean_batch_size: float | None  # in questions
    padding: float | None  # share of the tokens sent
    windowed: int
    truncated: int
    questions_cut: int
    blank_contexts: int
    hit_cap: int
    rechecked: int  # close calls, which a higher precision decided
    seen_in_training: int
    seen_in_dev: int  # helped to choose the checkpoint


class Average(msgspec.Struct, frozen=True):
    """A macro average over `sets` of the domain's six."""

    sets: int
    em: float | None
    f1: float | None


class Averages(msgspec.Struct, frozen=True):
    in_domain: Average
    out_of_domain: Average


class Scores(Document, frozen=True, kw_only=True):
    """The result of `score`. That of `run` has these fields too."""

    reader: str
    fingerprints: dict[str, str]
    averages: Averages
    sets: Mapping[str, SetScores]
    missing_sets: dict[str, str]  # official sets that could not be had, and why


class TimedScores(Scores, frozen=True, kw_only=True):
    """The result of a Python function's run. That of `run` has these fields too."""

    sets: Mapping[str, SetResult]
    batch_size: int | None
    questions_per_s: float | None
    versions: dict[str, str]
    hardware: dict[str, Any]


class Results(TimedScores, frozen=True, kw_only=True):
    kind: str
    source: str
    untrained: bool
    length: Length
    effective_length: int
    backend: str
    device: str
    precision: str
    recheck: bool
    recheck_threshold: float | None  # the margin under which an answer was checked again
    rechecked_share: float | None  # of all questions; null with no re-check
    settings: Settings
    setup_seconds: dict[str, float]  # outside every other figure
    family: str | None = None
    training: Training | None = None  # of a reader that qaeval trained


@dataclass
class Tally:
    """Running sums over one set's records, and over the work done for it in this process."""

    questions: int = 0
    scored: int = 0
    missing: int = 0
    em: float = 0.0
    f1: float = 0.0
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
            self.scored += record.f1 is not None
            self.missing += record.prediction is None
            self.em += record.em or 0.0
            self.f1 += record.f1 or 0.0
            self.windowed += (record.windows or 0) > 1
            self.blank_contexts += record.windows == 0
            self.truncated += bool(record.truncated)
            self.questions_cut += bool(record.question_cut)
            self.hit_cap += bool(record.hit_cap)
            self.rechecked += bool(record.rechecked)

    def add_work(self, shard: AnsweredShard) -> None:
        self.computed += shard.computed
        self.tokens += shard.work.tokens
        self.padded_tokens += shard.work.padded_tokens
        self.latencies += shard.work.seconds

    def scores(self, source: QuestionSet) -> SetScores:
        return SetScores(
            questions=self.questions,
            scored=self.scored,
            missing=self.missing,
            em=ratio(self.em, self.scored),
            f1=ratio(self.f1, self.scored),
            official=source.official,
            partial=source.partial,
            fingerprint=source.fingerprint,
        )

    def result(self, source: QuestionSet, seen: Seen | None = None) -> SetResult:
        in_training, in_dev = seen.count(source.inputs) if seen else (0, 0)
        percentiles = (1000 * np.percentile(self.latencies, (50, 95, 99))).tolist() if self.latencies else [None] * 3
        return SetResult(
            **msgspec.structs.asdict(self.scores(source)),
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


def ratio(amount: float, over: float) -> float | None:
    return amount / over if over else None


def domain_mean(scores: Mapping[str, float | None], domain: Domain) -> float | None:
    """The macro average over those of the domain's sets that have a score."""
    held = [score for name, score in scores.items() if DOMAINS.get(name) == domain and score is not None]
    return fmean(held) if held else None


def macro_averages(sets: Mapping[str, SetScores]) -> Averages:
    def average(domain: Domain) -> Average:
        scored = {name: entry for name, entry in sets.items() if DOMAINS.get(name) == domain and entry.scored}
        em = domain_mean({name: entry.em for name, entry in scored.items()}, domain)
        return Average(len(scored), em, domain_mean({name: entry.f1 for name, entry in scored.items()}, domain))

    return Averages(average("in"), average("out"))


def timed_fields(sets: Mapping[str, SetResult], data: Data, versions: dict[str, str]) -> dict[str, Any]:
    """The fields of a `TimedScores` that follow from its sets."""
    return {
        "averages": macro_averages(sets),
        "sets": sets,
        "missing_sets": data.missing,
        "questions_per_s": ratio(sum(s.computed for s in sets.values()), sum(s.seconds for s in sets.values())),
        "versions": versions | {"python": platform.python_version()},
    }
