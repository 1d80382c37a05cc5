"""The fields of `results.json`."""

import platform
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import msgspec

from ..artifacts.card import Training
from ..data.catalog import DOMAINS, Domain
from ..data.sets import Data
from ..text.settings import Length, Settings
from ..utils.storage import Document


class PartScores(msgspec.Struct, frozen=True):
    """Of a set's questions with an answer, or of those with none."""

    questions: int
    em: float | None
    f1: float | None


class SetScores(msgspec.Struct, frozen=True, kw_only=True):
    questions: int
    scored: int  # questions that have a gold answer, or are unanswerable
    missing: int  # questions that have no prediction
    em: float | None
    f1: float | None
    official: bool
    partial: bool
    fingerprint: str
    contains: float | None = None  # percent of the predictions that hold a gold answer
    answer_in_context: float | None = None  # percent of the questions whose passages hold one
    has_answer: PartScores | None = None  # these two only of a set that is scored by SQuAD 2.0's rule
    no_answer: PartScores | None = None
    no_answer_threshold: float | None = None  # that the predictions were made with
    best_f1: float | None = None  # at the threshold that is best for these very questions
    best_f1_threshold: float | None = None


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
    language: str | None = None  # whose rule scored it; null for MRQA's
    passages: int | None = None  # how many of each question's were read; null for all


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
    peak_memory_mb: float | None = None  # the most resident memory that loading and answering added to the process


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


def scored_fields(sets: Mapping[str, SetScores], data: Data) -> dict[str, Any]:
    """The fields of a `Scores` that follow from its sets and its data."""
    return {
        "averages": macro_averages(sets),
        "sets": sets,
        "missing_sets": data.missing,
        "language": data.request.language,
        "passages": data.request.passages,
    }


def timed_fields(sets: Mapping[str, SetResult], data: Data, versions: dict[str, str]) -> dict[str, Any]:
    """The fields of a `TimedScores` that follow from its sets."""
    return {
        **scored_fields(sets, data),
        "questions_per_s": ratio(sum(s.computed for s in sets.values()), sum(s.seconds for s in sets.values())),
        "versions": versions | {"python": platform.python_version()},
    }
