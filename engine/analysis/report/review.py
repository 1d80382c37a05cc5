"""People's verdicts in the report: the audited scores, and the two queues of answers that the page offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from ...data.labels import Label
from ...data.query import hash64
from ...utils.storage import fingerprint
from ..aligned import AlignedRuns, Rows
from ..audit import Audited, audited
from ..intervals import LEVEL
from ..tables import Cell, Table
from .decision import Decision
from .errors import RunErrors
from .ranking import Ranking


@dataclass(frozen=True)
class Audit:
    scores: dict[str, Audited]  # by label
    lacking: dict[str, int]  # of each other run, the audited questions on which its answer has no label

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [label, own.score, *own.interval, own.labels, own.agreement, None]
            for label, own in sorted(self.scores.items(), key=lambda entry: -entry[1].score)
        ]
        rows += [[label, *[None] * 5, count] for label, count in self.lacking.items()]
        header = ["Run", "Audited score", f"{LEVEL:.0%} from", "to", "Labels", "Scorer agreed (%)", "Lacking labels"]
        note = "The audited score is the scorer's on all questions, corrected by its error on the audit's labels."
        if self.lacking:
            note += (
                f" There is none for {'; '.join(self.lacking)}, for lack of labels on the audit's questions. Open the "
                "audit in the report, which asks for those first."
            )
        return Table(header, rows, 1, "Audited score", note)

    def blocks(self) -> list[str | Table]:
        table = self.table()
        return [table.without_empty_columns(), table.note] if table.rows else []


def pool(aligned: AlignedRuns, ranking: Ranking) -> Rows:
    """The questions that an audit speaks for: the ranked ones, or with no ranking all that have a score."""
    scored = np.logical_or.reduce([~np.isnan(member.score) for member in aligned.members])
    return ranking.rows or {name: rows[scored[rows]] for name, rows in aligned.sets.items() if scored[rows].any()}


def audit(errors: list[RunErrors], questions: Rows) -> Audit:
    rows = [row for held in questions.values() for row in held.tolist()]
    found = {run.member.label: audited(record for row in rows if (record := run.records[row])) for run in errors}
    return Audit(
        {label: own for label, own in found.items() if isinstance(own, Audited)},
        {label: own for label, own in found.items() if isinstance(own, int) and own},
    )


def for_page(
    aligned: AlignedRuns,
    ranking: Ranking,
    decision: Decision,
    errors: list[RunErrors],
    questions: Rows,
    given: Sequence[Label],
) -> dict[str, Any]:
    """`given` are the labels that the report was made with."""
    return {
        # Marks are kept under it, so they reach a later report of the same questions, and no other.
        "key": fingerprint(sorted((q.set, q.id, q.question, q.context, q.answers) for q in aligned.questions)),
        "labels": _known_labels(aligned, errors, given),
        "sample": _sample(aligned, questions),
        "deciding": _deciding(aligned, ranking, decision, errors),
    }


def _known_labels(aligned: AlignedRuns, errors: list[RunErrors], given: Sequence[Label]) -> list[Label]:
    """With those that fit no run here, so that a saved file can take the place of the one that was given."""
    applied = {
        Label(question.set, r.id, (r.prediction or "").strip(), bool(r.correct), r.audit): None
        for run in errors
        for question, r in zip(aligned.questions, run.records, strict=True)
        if r and r.judged_by == "label"
    }
    answers = {(label.id, label.prediction) for label in applied}
    stripped = (label._replace(prediction=label.prediction.strip()) for label in given)
    return [*(label for label in stripped if label.set or (label.id, label.prediction) not in answers), *applied]


def _sample(aligned: AlignedRuns, questions: Rows) -> list[int]:
    """In a random order that depends only on their ids, with the sets taking turns."""
    shuffled = (
        sorted(rows.tolist(), key=lambda row: hash64(("audit", aligned.questions[row].id)))
        for rows in questions.values()
    )
    return [row for row in chain.from_iterable(zip_longest(*shuffled)) if row is not None]


def _deciding(
    aligned: AlignedRuns, ranking: Ranking, decision: Decision, errors: list[RunErrors]
) -> list[tuple[int, int]]:
    """The answers whose verdicts could move a gap between the runs in contention, each as a question and a run.

    Those on which the runs' verdicts differ come first, and among them those on which shared words say otherwise.
    """
    members = [run.member for run in ranking.ranked_runs if not run.behind or run in (decision.chosen, decision.rival)]
    numbers, found = [aligned.members.index(member) for member in members], []
    for row in ranking.pooled.tolist():
        records = [(number, record) for number in numbers if (record := errors[number].records[row])]
        answers = {(record.prediction or "").strip(): (number, record) for number, record in records}
        agreed = len({record.correct for _, record in records}) == 1
        for text, (number, r) in answers.items() if len(answers) > 1 else ():
            if text and not r.em and r.judged_by != "label":
                doubt = abs((r.correct or 0) - max(r.f1 or 0, r.contains or 0))
                found.append((agreed, -doubt, row, number))
    return [(row, number) for *_, row, number in sorted(found)]
