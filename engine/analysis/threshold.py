"""Chooses a no-answer threshold from a run, and estimates what it will give on new questions."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ..runs.finished import FinishedRun
from ..runs.judged import unseen
from ..scoring.abstention import Curve
from ..scoring.metrics import METRICS, Metric, MetricOptions
from ..scoring.records import Record, rescored
from ..scoring.verdicts import Verdicts
from ..utils.errors import InputError, flag
from ..utils.options import option
from ..utils.storage import Document
from .precision import CONFIDENCE, PrecisionBounds
from .tables import Displayed, Table

_FOLDS = 10


@dataclass(frozen=True)
class ThresholdOptions(MetricOptions):
    min_precision: float | None = option(
        None, "The least mean score of the answers given, from 0 to 100. Default: none, for the best score.", "P"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_precision is not None and not (self.min_precision == 0 or 1 < self.min_precision <= 100):
            raise InputError(
                f"{flag('min-precision', self.min_precision)} is out of range. Give a percentage, as in 90."
            )


class Threshold(Displayed, Document, frozen=True, kw_only=True):
    """The threshold is chosen on all questions. The figures are cross-validated over contexts, from 0 to 100."""

    threshold: float  # the reader abstains where its no-answer score is above this
    metric: Metric  # by which answers are scored
    score: float  # by that metric, over all questions
    f1: float  # over all questions
    precision: float | None  # the mean score of the answers given; null where there is none
    coverage: float  # the share of the questions that are answered
    min_precision: float | None  # as it was asked for
    questions: int  # those of the run's that counted
    contexts: int  # of those questions
    notes: list[str]  # what was left out, in sentences

    def _blocks(self) -> list[str | Table]:
        name = METRICS[self.metric]
        goal = f"the best score by {self.metric}"
        if self.min_precision is not None:
            goal = f"a precision of at least {self.min_precision:g}, with {CONFIDENCE:.0%} confidence"
        figures = {name: self.score, "F1": self.f1, "Precision": self.precision, "Coverage": self.coverage}
        return [
            f"For {goal}, give --no-answer-threshold={self.threshold!r} to qaeval run or export.",
            Table(["To expect", *figures], [["On new questions", *figures.values()]]),
            f"Precision is {name} among the answers given, and coverage the share of the questions answered.",
            f"They are cross-validated over {self.contexts:,} contexts, with {self.questions:,} questions.",
            *self.notes,
        ]


@dataclass(frozen=True)
class Outcomes:
    """What each scored question would get with its best answer, and with none."""

    no_answer_scores: np.ndarray  # infinite where no threshold would give an answer
    answered: list[Record]
    abstained: list[Record]
    contexts: np.ndarray  # each one's as a number. The numbers follow the contexts' hashes.

    @classmethod
    def of(cls, run: FinishedRun, records: list[Record], verdicts: Verdicts | None = None) -> "Outcomes":
        """`records` are scored ones of `run`, and `verdicts` those that it was judged by."""
        texts, sets = run.context_texts(records), run.results.sets
        can_answer = [r.no_answer_score is not None and bool(r.best_answer) for r in records]

        def saying(text_of: str | None) -> list[Record]:
            said = [getattr(r, text_of) if text_of else "" for r in records]
            changed = [n for n, r in enumerate(records) if can_answer[n] and said[n] != r.prediction]
            anew = [
                rescored(replace(r, prediction=said[n]), texts[r.context], bool(sets[r.set].no_answer))
                for n, r in ((n, records[n]) for n in changed)
            ]
            found = dict(zip(changed, verdicts.applied(anew, run.path, sets) if verdicts else anew, strict=True))
            return [found.get(number, record) for number, record in enumerate(records)]

        scores = [r.no_answer_score if can else np.inf for r, can in zip(records, can_answer, strict=True)]
        contexts = np.unique([record.cluster for record in records], return_inverse=True)[1]
        return cls(np.array(scores, float), saying("best_answer"), saying(None), contexts)

    def by(self, metric: Metric) -> np.ndarray:
        """As `Curve.of` takes them."""
        scores = ([getattr(record, metric) for record in side] for side in (self.answered, self.abstained))
        return np.column_stack([self.no_answer_scores, *scores])


def choose_threshold(run: FinishedRun, options: ThresholdOptions, verdicts: Verdicts) -> Threshold:
    """All sets are pooled."""
    records = list(run.records())
    scored, floor = unseen(run, records), options.min_precision
    _require_scores(run, scored, verdicts if options.metric == "correct" else None)
    outcomes = Outcomes.of(run, scored, verdicts)
    table, contexts, count = outcomes.by(options.metric), outcomes.contexts, int(outcomes.contexts.max()) + 1
    if count < 2:
        raise InputError(f"The questions of {run.path} are on one context, so nothing can be held out. Run on more.")
    if floor and not (bounds := PrecisionBounds.of(table, contexts)).widest(floor):
        raise InputError(_unreachable(run, bounds, floor, len(scored)))

    def chosen(rows: np.ndarray) -> float:
        curve = Curve.of(table[rows])
        if not floor:
            return float(curve.thresholds[curve.best() if floor is None else -1])
        own = PrecisionBounds.of(table[rows], contexts[rows])
        return float(curve.thresholds[own.widest(floor, len(rows) / rows.sum()) or own.surest()])

    folds, given = contexts % _FOLDS, np.zeros(len(table), bool)
    for fold in range(min(count, _FOLDS)):
        given[folds == fold] = table[folds == fold, 0] <= chosen(folds != fold)
    score, f1 = (float(np.where(given, *outcomes.by(metric).T[1:]).mean()) for metric in (options.metric, "f1"))
    seen = sum(record.seen and record.f1 is not None for record in records)
    return Threshold(
        threshold=chosen(np.ones(len(table), bool)),
        metric=options.metric,
        score=score,
        f1=f1,
        precision=float(table[given, 1].mean()) if given.any() else None,
        coverage=100 * float(given.mean()),
        min_precision=floor,
        questions=len(table),
        contexts=count,
        notes=[f"Left out: {seen:,} questions that the reader was trained on."] * bool(seen),
    )


def _require_scores(run: FinishedRun, scored: list[Record], verdicts: Verdicts | None) -> None:
    if not scored:
        raise InputError(f"The questions of {run.path} have no gold answers, so no threshold can be judged. Add them.")
    if any(record.prediction and record.no_answer_score is None for record in scored):
        raise InputError(
            f"{run.path} has answers with no no-answer score. Make the run anew with qaeval run, or with qaeval score "
            "--no-answer-scores FILE."
        )
    if not any(record.best_answer for record in scored):
        raise InputError(f"Every answer of {run.path} is empty, so no threshold would change it. Check the reader.")
    withheld = any(record.best_answer and record.answers and not record.prediction for record in scored)
    if verdicts is not None and run.results.judge and withheld and not verdicts.judge:
        raise InputError(
            f"The judge of {run.path} has not seen the answers that its threshold withheld. Give {flag('judge')} again."
        )


def _unreachable(run: FinishedRun, bounds: PrecisionBounds, floor: float, questions: int) -> str:
    lower = f"lower {flag('min-precision')}"
    if (sure := int(bounds.highest())) > 1:
        lower += f" to {sure}"
    if not (growth := bounds.growth(floor)):
        return f"No threshold gives {run.path} a precision of over {floor:g} on ten answers or more, so {lower}."
    more = int(float(f"{max(1, questions * (growth - 1)):.2g}"))
    return (
        f"The {questions:,} questions of {run.path} are too few to show a precision of {floor:g} with {CONFIDENCE:.0%} "
        f"confidence. Run on about {more:,} more, or {lower}."
    )
