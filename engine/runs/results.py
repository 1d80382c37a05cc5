"""The fields of `results.json`. Every run has all of them, and one that does not apply is null."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import msgspec

from ..artifacts.card import Training
from ..data.catalog import DOMAINS, Domain
from ..scoring.metrics import Metric
from ..text.settings import Length, Settings
from ..types import PRECISIONS, Precision
from ..utils.storage import Document


class PartScores(msgspec.Struct, frozen=True):
    """Of a set's questions with an answer, or of those with none."""

    questions: int
    em: float | None
    f1: float | None
    correct: float | None = None


class Latency(msgspec.Struct, frozen=True):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Speed(msgspec.Struct, frozen=True, kw_only=True):
    """That at which a set's answers were computed, whether by this run or by an earlier one."""

    timed: int = 0  # the answers that these figures are of
    seconds: float = 0.0
    questions_per_s: float | None = None
    tokens_per_s: float | None = None
    latency_ms: Latency = Latency()
    mean_batch_size: float | None = None  # in questions
    padding: float | None = None  # share of the tokens sent


class SetResult(Speed, frozen=True, kw_only=True):
    questions: int
    scored: int  # questions that have a gold answer, or are unanswerable
    missing: int  # questions that have no prediction
    em: float | None
    f1: float | None
    official: bool
    partial: bool
    fingerprint: str
    correct: float | None = None  # percent of the answers that a person would call right
    judged: int = 0  # verdicts that the judge gave
    unjudged: int = 0  # answers to which it gave none, and which keep the rules'
    labelled: int = 0  # verdicts that people gave
    contains: float | None = None  # percent of the predictions that hold a gold answer
    answer_in_context: float | None = None  # percent of the questions whose passages hold one
    has_answer: PartScores | None = None  # these two only of a set that is scored by SQuAD 2.0's rule
    no_answer: PartScores | None = None
    no_answer_threshold: float | None = None  # that the predictions were made with
    best_f1: float | None = None  # at the threshold that is best for these very questions
    best_f1_threshold: float | None = None
    input_tokens: int | None = None  # these three of an endpoint that counted the tokens of every answer
    output_tokens: int | None = None
    cost: float | None = None  # in the unit of its price
    computed: int = 0
    reused: int = 0  # an earlier run's answer, or that of an earlier question with the same input
    stored: int = 0  # of those, the earlier runs'
    windowed: int = 0
    truncated: int = 0
    questions_cut: int = 0
    blank_contexts: int = 0
    hit_cap: int = 0
    rechecked: int = 0  # close calls, which a higher precision decided
    seen_in_training: int = 0
    seen_in_dev: int = 0  # helped to choose the checkpoint


class Average(msgspec.Struct, frozen=True):
    """A macro average over `sets` of the domain's six."""

    sets: int
    em: float | None
    f1: float | None
    correct: float | None = None


class Averages(msgspec.Struct, frozen=True):
    in_domain: Average
    out_of_domain: Average


class Raced(msgspec.Struct, frozen=True, kw_only=True):
    """A run's part in a race of `choose`."""

    name: str  # of the race, which all of its runs share
    metric: Metric
    margin: float
    chosen: bool
    whole: bool  # every reader answered everything, so no score has decided when to stop
    of: int  # the questions that could decide
    questions: int  # of those, the ones that both this reader and the chosen one answered
    score: float  # these two on those questions
    chosen_score: float
    least_lead: float | None  # of the chosen reader over this one on all of the data, with 95% confidence


class Results(Document, frozen=True, kw_only=True):
    reader: str
    fingerprints: dict[str, str]
    averages: Averages
    sets: dict[str, SetResult]
    missing_sets: dict[str, str]  # official sets that could not be had, and why
    language: str | None = None  # whose rule scored it; null for MRQA's
    passages: int | None = None  # how many of each question's were read; null for all
    endpoint: str | None = None  # as MODEL@URL, with no credentials
    price: tuple[float, float] | None = None  # of a million input tokens, and of a million output tokens
    prompt: dict[str, Any] | None = None  # what an endpoint was sent around each question
    race: Raced | None = None
    judge: str | None = None
    reader_version: str | None = None  # under which the user vouches for a function
    # Of answers that qaeval has timed:
    questions_per_s: float | None = None
    versions: dict[str, str] = msgspec.field(default_factory=dict)
    hardware: dict[str, Any] = msgspec.field(default_factory=dict)
    batch_size: int | None = None
    setup_seconds: dict[str, float] = msgspec.field(default_factory=dict)  # outside every other figure
    peak_memory_mb: float | None = None  # the most resident memory that loading and answering added to the process
    # Of a local model:
    kind: str | None = None
    family: str | None = None
    revision: str | None = None  # the commit of a model from the Hub
    source: str | None = None
    training: Training | None = None  # where qaeval trained it
    untrained: bool = False
    length: Length | None = None
    effective_length: int = 0
    settings: Settings | None = None
    backend: str | None = None
    device: str | None = None
    precision: Precision | None = None
    recheck: bool = False
    recheck_threshold: float | None = None  # the margin under which an answer was checked again
    rechecked_share: float | None = None  # of all questions; null with no re-check

    @property
    def unchecked(self) -> bool:
        """Whether it ran in a precision whose close calls are usually checked again, and they were not."""
        return bool(self.precision and PRECISIONS[self.precision].settled_by and not self.recheck)

    @property
    def stopped_early(self) -> bool:
        """Whether its scores decided how many questions it got, which makes the usual intervals false."""
        return bool(self.race and not self.race.whole)

    @property
    def origin(self) -> str:
        """What answered."""
        return (
            self.kind
            or (self.endpoint and "endpoint")
            or ("Python function" if "function" in self.fingerprints else "predicted elsewhere")
        )


def ratio(amount: float, over: float) -> float | None:
    return amount / over if over else None


def domain_mean(scores: Mapping[str, float | None], domain: Domain) -> float | None:
    """The macro average over those of the domain's sets that have a score."""
    held = [score for name, score in scores.items() if DOMAINS.get(name) == domain and score is not None]
    return fmean(held) if held else None


def macro_averages(sets: Mapping[str, SetResult]) -> Averages:
    def average(domain: Domain) -> Average:
        scored = {name: entry for name, entry in sets.items() if DOMAINS.get(name) == domain and entry.scored}
        metrics = Average.__struct_fields__[1:]
        means = (domain_mean({name: getattr(entry, m) for name, entry in scored.items()}, domain) for m in metrics)
        return Average(len(scored), *means)

    return Averages(average("in"), average("out"))
