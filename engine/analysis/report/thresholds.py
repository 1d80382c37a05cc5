"""When each run should abstain. The questions and the bounds are those of `qaeval threshold`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...runs.judged import too_few_unseen
from ...scoring.abstention import Curve
from ...scoring.metrics import METRICS, Metric
from ...scoring.verdicts import Verdicts
from ..precision import PrecisionBounds
from ..tables import Cell, Table
from ..threshold import Outcomes
from .errors import RunErrors

_FLOORS = np.arange(101, 10_001) / 100  # every precision that can be typed


class Abstention(NamedTuple):
    label: str
    curve: Curve
    look_up: dict[str, Any]  # for the page's script


def abstentions(errors: list[RunErrors], metric: Metric, verdicts: Verdicts) -> list[Abstention]:
    """Of the runs that have no-answer scores and unanswerable questions."""
    found = []
    for entry in errors:
        run, label = entry.member.run, entry.member.label
        scored = [record for record in entry.records if record and record.f1 is not None]
        records = [record for record in scored if not record.seen]
        if (
            too_few_unseen(len(records), len(scored))
            or not any(own.no_answer for own in run.results.sets.values())
            or not any(record.best_answer for record in records)
            or any(record.prediction and record.no_answer_score is None for record in records)
        ):
            continue
        outcomes = Outcomes.of(run, records, verdicts if metric == "correct" else None)
        curve, path = Curve.of(table := outcomes.by(metric)), run.path
        with suppress(ValueError):
            path = path.absolute().relative_to(Path.cwd())
        command = f"qaeval threshold {shlex.quote(str(path))}" + f" --metric {metric}" * (metric != "correct")
        command += " --judge JUDGE" * bool(verdicts.judge) + " --labels FILE" * bool(verdicts.labels)
        look_up: dict[str, Any] = {"label": label, "command": command, "steps": [], "refusal": None}
        withheld = any(record.best_answer and record.answers and not record.prediction for record in records)
        if not outcomes.contexts.any():
            look_up["refusal"] = "Its questions are all on one context, so the data cannot show a precision."
        elif metric == "correct" and run.results.judge and withheld and not verdicts.judge:
            look_up["refusal"] = "Its judge has not seen the answers that it withheld. Give the report --judge."
        else:
            look_up["steps"] = _steps(curve, PrecisionBounds.of(table, outcomes.contexts))
        found.append(Abstention(label, curve, look_up))
    return found


def _steps(curve: Curve, bounds: PrecisionBounds) -> list[tuple[float, str, float, float]]:
    """The highest precision for which a threshold is the widest, that threshold, and its precision and coverage."""
    kept_from = np.maximum.accumulate(bounds.lower()[::-1])[::-1]  # by this threshold or by a wider one
    widest = np.searchsorted(-kept_from, -_FLOORS, side="right")
    highest = dict(zip(widest.tolist(), _FLOORS.tolist(), strict=True))
    return [
        (
            floor,
            repr(float(curve.thresholds[n])),
            round(float(curve.precision[n]), 2),
            round(float(curve.coverage[n]), 2),
        )
        for n, floor in highest.items()
        if n
    ]


def thresholds_table(found: list[Abstention], metric: Metric) -> Table:
    rows: list[list[Cell]] = [
        [run.label, *(None if np.isnan(value) else float(value) for value in figures)]
        for run in found
        for figures in [[column[run.curve.best()] for column in run.curve]]
    ]
    note = (
        "The threshold with the best score, with all sets pooled. It was chosen on these very questions, so expect a "
        "lower score on new ones. qaeval threshold estimates how much lower."
    )
    return Table(["Run", "Threshold", METRICS[metric], "Precision", "Answered (%)"], rows, 1, "When to abstain", note)
