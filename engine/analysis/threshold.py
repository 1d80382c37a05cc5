"""Chooses a no-answer threshold from a run, and estimates what it will give on new questions."""

from dataclasses import dataclass

import numpy as np

from ..runs.finished import FinishedRun
from ..scoring.abstention import Curve, Outcome
from ..scoring.official import ScoringRule
from ..utils.errors import InputError, flag
from ..utils.options import Options, option
from ..utils.storage import Document
from .tables import Displayed, Table

_FOLDS = 10
_SHORTFALL = 2  # points of precision


@dataclass(frozen=True)
class ThresholdOptions(Options):
    min_precision: float | None = option(
        None, "The least mean F1 of the answers given, from 0 to 100. Default: none, for the best F1.", "P"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_precision is not None and not (self.min_precision == 0 or 1 < self.min_precision <= 100):
            raise InputError(
                f"{flag('min-precision', self.min_precision)} is out of range. Give a percentage, as in 90."
            )


class Threshold(Displayed, Document, frozen=True, kw_only=True):
    """The threshold is chosen on all questions. The figures are cross-validated over contexts, from 0 to 100."""

    threshold: float
    f1: float
    precision: float | None  # the mean F1 of the answers given; null where there is none
    coverage: float  # the share of the questions that are answered
    min_precision: float | None
    questions: int
    contexts: int
    notes: list[str]

    def _blocks(self) -> list[str | Table]:
        goal = "the best F1" if self.min_precision is None else f"a precision of {self.min_precision:g}"
        return [
            f"For {goal}, give --no-answer-threshold={self.threshold!r}",
            Table(
                ["To expect", "F1", "Precision", "Coverage"],
                [["On new questions", self.f1, self.precision, self.coverage]],
            ),
            "Precision is the mean F1 of the answers given, and coverage the share of the questions answered.",
            f"They are cross-validated over {self.contexts:,} contexts, with {self.questions:,} questions.",
            *self.notes,
        ]


def choose_threshold(run: FinishedRun, min_precision: float | None) -> Threshold:
    """All sets are pooled."""
    outcomes, contexts = _outcomes(run)
    count, whole = int(contexts.max()) + 1, Curve.of(outcomes)
    if count < 2:
        raise InputError(f"The questions of {run.path} are on one context, so nothing can be held out. Run on more.")
    if min_precision is not None and not whole.widest(min_precision):
        raise InputError(
            f"No threshold gives {run.path} a precision of {min_precision:g}: the highest is "
            f"{np.nanmax(whole.precision):.2f}. Lower {flag('min-precision')}."
        )

    def chosen(curve: Curve) -> float:
        return float(curve.thresholds[curve.best() if min_precision is None else curve.widest(min_precision)])

    folds = contexts % _FOLDS
    given: np.ndarray = np.zeros(len(outcomes), bool)
    scores, answered, abstained = outcomes.T
    for fold in range(min(count, _FOLDS)):
        given[folds == fold] = scores[folds == fold] <= chosen(Curve.of(outcomes[folds != fold]))
    precision, notes = float(answered[given].mean()) if given.any() else None, []
    if min_precision and (precision or 0) < min_precision - _SHORTFALL:
        notes.append("Held-out questions fall short of that precision. Ask for a higher one, or run on more questions.")
    return Threshold(
        threshold=chosen(whole),
        f1=float((answered[given].sum() + abstained[~given].sum()) / len(given)),
        precision=precision,
        coverage=100 * float(given.mean()),
        min_precision=min_precision,
        questions=len(outcomes),
        contexts=count,
        notes=notes,
    )


def _outcomes(run: FinishedRun) -> tuple[np.ndarray, np.ndarray]:
    """Of the scored questions, and each one's context as a number. The numbers follow the contexts' hashes."""
    rules = {name: ScoringRule(run.results.language, bool(entry.no_answer)) for name, entry in run.results.sets.items()}
    scored = [record for record in run.records() if record.f1 is not None]
    if not scored:
        raise InputError(f"The questions of {run.path} have no gold answers, so no threshold can be judged. Add them.")
    if any(record.prediction and record.no_answer_score is None for record in scored):
        raise InputError(
            f"{run.path} has answers with no no-answer score. Make the run with qaeval run --fresh, or with qaeval "
            "score --no-answer-scores FILE."
        )
    outcomes = np.array([Outcome.of(record, rules[record.set]) for record in scored])
    if not np.isfinite(outcomes[:, 0]).any():
        raise InputError(f"Every answer of {run.path} is empty, so no threshold would change it. Check the reader.")
    return outcomes, np.unique([record.context for record in scored], return_inverse=True)[1]
