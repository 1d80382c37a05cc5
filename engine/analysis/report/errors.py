"""What the report takes from each run's records beyond its scores: causes, the threshold curve and the passages."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ...runs.finished import FinishedRun
from ...scoring.abstention import Curve, Outcome
from ...scoring.official import normalise
from ...scoring.records import Record
from ..aligned import AlignedRuns, RunScores
from ..causes import CAUSES, Cause, CauseFinder
from ..tables import Cell, Table, short_cell

_LISTED = 10


@dataclass(frozen=True)
class RunErrors:
    member: RunScores
    causes: list[Cause | None]  # of each aligned question
    curve: Curve | None  # over its sets that have unanswerable questions
    by_passage: dict[bool, list[float]]  # each question's F1, by whether its passages hold the answer


def read_errors(aligned: AlignedRuns) -> list[RunErrors]:
    finder, found = CauseFinder(aligned.contexts), []
    for member in aligned.members:
        run = member.run
        records, causes = list(run.records()), list[Cause | None]([None] * len(aligned.questions))
        for row, cause in zip(member.rows.tolist(), finder.causes(records, aligned.metric), strict=True):
            causes[row] = cause
        by_passage = {held: [r.f1 or 0.0 for r in records if r.answer_in_context is held] for held in (True, False)}
        found.append(RunErrors(member, causes, _curve(run, records), by_passage))
    return found


def _curve(run: FinishedRun, records: list[Record]) -> Curve | None:
    sets = run.results.sets
    scored = [Outcome.of(r) for r in records if r.f1 is not None and sets[r.set].best_f1 is not None]
    return Curve.of(np.array(scored)) if any(np.isfinite(outcome.score) for outcome in scored) else None


def found_causes(errors: list[RunErrors]) -> list[Cause]:
    return [cause for cause in CAUSES if any(cause in run.causes for run in errors)]


def causes_table(errors: list[RunErrors]) -> Table:
    rows: list[list[Cell]] = [[CAUSES[c], *(run.causes.count(c) for run in errors)] for c in found_causes(errors)]
    total: list[Cell] = ["Every error", *(len(run.causes) - run.causes.count(None) for run in errors)]
    note = "An error is an answer that matches no gold answer exactly. Each count opens its questions."
    return Table(
        ["Cause", *(run.member.label for run in errors)], rows and [*rows, total], 1, "Errors by cause", note, 1
    )


def passages_table(errors: list[RunErrors]) -> Table:
    rows: list[list[Cell]] = []
    for run in errors:
        held, missed = run.by_passage[True], run.by_passage[False]
        if count := len(held) + len(missed):
            rows.append(
                [run.member.label, count, 100 * len(held) / count, *(fmean(f) if f else None for f in (held, missed))]
            )
    header = ["Run", "Questions", "Answer retrieved (%)", "F1 where it was", "F1 where it was not"]
    note = "Where no passage holds the answer, the miss is the retriever's. Elsewhere it is the reader's."
    return Table(header, rows, 1, "Retrieved passages", note)


def agreed_rows(aligned: AlignedRuns) -> list[int]:
    """The questions to which all runs give one and the same wrong answer, the lowest F1 first."""
    members, language = aligned.members, aligned.members[0].run.results.language
    if len(members) < 2:
        return []
    wrong = np.flatnonzero(np.logical_and.reduce([member.em == 0 for member in members])).tolist()
    said = {row: {member.predictions[row] for member in members} for row in wrong}
    rows = [
        row
        for row, texts in said.items()
        if None not in texts and len({(*normalise(t, language),) for t in texts}) == 1
    ]
    return sorted(rows, key=lambda row: (not members[0].predictions[row], members[0].f1[row]))


def agreed_table(aligned: AlignedRuns, agreed: list[int]) -> Table:
    rows: list[list[Cell]] = [
        [short_cell(text) for text in (question.question, gold or "(no answer)", said or "(no answer)")]
        for row in agreed[:_LISTED]
        for question, said in [(aligned.questions[row], aligned.members[0].predictions[row])]
        for gold in [" | ".join(dict.fromkeys(question.answers))]
    ]
    note = "All runs give the same answer, and it is not the gold one. That often means a wrong or incomplete label."
    note += f" These are the first {_LISTED}." * (len(agreed) > _LISTED)
    return Table(["Question", "Gold", "All runs say"], rows, 3, "Labels to check", note)
