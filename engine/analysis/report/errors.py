"""What the report takes from each run's records beyond its scores: causes, passages and doubtful labels."""

from dataclasses import dataclass, replace
from statistics import fmean

from ...scoring.metrics import METRICS, Metric
from ...scoring.official import normalise
from ...scoring.records import Record
from ..aligned import AlignedRuns, RunScores
from ..causes import CAUSES, Cause, CauseFinder
from ..tables import Cell, Table, short_cell

_LISTED = 10
_ERRORS: dict[Metric, str] = {"correct": "is judged wrong", "contains": "holds no gold answer"}


@dataclass(frozen=True)
class RunErrors:
    member: RunScores
    records: list[Record | None]  # of each aligned question
    causes: list[Cause | None]


def read_errors(aligned: AlignedRuns) -> list[RunErrors]:
    finder, found = CauseFinder(aligned.contexts), []
    for member in aligned.members:
        own, count = list(member.run.records()), len(aligned.questions)
        run = RunErrors(member, [None] * count, [None] * count)
        for row, record, cause in zip(member.rows.tolist(), own, finder.causes(own, aligned.metric), strict=True):
            run.records[row], run.causes[row] = record, cause
        found.append(run)
    return found


def found_causes(errors: list[RunErrors]) -> list[Cause]:
    return [cause for cause in CAUSES if any(cause in run.causes for run in errors)]


def causes_table(errors: list[RunErrors], metric: Metric) -> Table:
    rows: list[list[Cell]] = [[CAUSES[c], *(run.causes.count(c) for run in errors)] for c in found_causes(errors)]
    total: list[Cell] = ["Every error", *(len(run.causes) - run.causes.count(None) for run in errors)]
    error = _ERRORS.get(metric, "matches no gold answer exactly")
    note = f"An error is an answer that {error}. Each count opens its questions."
    return Table(
        ["Cause", *(run.member.label for run in errors)], rows and [*rows, total], 1, "Errors by cause", note, 1
    )


def passages_table(errors: list[RunErrors], metric: Metric) -> Table:
    rows: list[list[Cell]] = []
    for run in errors:
        held, missed = (
            [getattr(r, metric) or 0.0 for r in run.records if r and r.answer_in_context is side]
            for side in (True, False)
        )
        if count := len(held) + len(missed):
            rows.append(
                [run.member.label, count, 100 * len(held) / count, *(fmean(f) if f else None for f in (held, missed))]
            )
    header = [
        "Run",
        "Questions",
        "Answer retrieved (%)",
        *(f"{METRICS[metric]} where it {w}" for w in ("was", "was not")),
    ]
    note = "Where no passage holds the answer, the miss is the retriever's. Elsewhere it is the reader's."
    return Table(header, rows, 1, "Retrieved passages", note)


def agreed_rows(aligned: AlignedRuns, errors: list[RunErrors]) -> list[int]:
    """The questions to which all runs give one and the same wrong answer, the lowest F1 first."""
    members, questions = aligned.members, aligned.questions
    if len(members) < 2:
        return []
    wrong = [row for row, causes in enumerate(zip(*(run.causes for run in errors), strict=True)) if all(causes)]
    said = {row: {member.predictions[row] for member in members} for row in wrong}
    rows = [
        row
        for row, texts in said.items()
        if None not in texts and len({(*normalise(t, questions[row].language),) for t in texts}) == 1
    ]
    return sorted(rows, key=lambda row: (not members[0].predictions[row], members[0].f1[row]))


def agreed_tables(aligned: AlignedRuns, agreed: list[int]) -> tuple[Table, Table]:
    """All of it, and its start for the page."""
    rows: list[list[Cell]] = [
        [q.question, " | ".join(dict.fromkeys(q.answers)) or "(no answer)", said or "(no answer)", q.set, q.id]
        for row in agreed
        for q, said in [(aligned.questions[row], aligned.members[0].predictions[row])]
    ]
    note = "All runs give the same answer, and it is not the gold one. That often means a wrong or incomplete label."
    note += f" These are the first {_LISTED}. A saved table has all {len(agreed):,}." * (len(agreed) > _LISTED)
    whole = Table(["Question", "Gold", "All runs say", "Set", "Id"], rows, 5, "Labels to check", note)
    start = [list(map(short_cell, row[:3])) for row in rows[:_LISTED]]
    return whole, replace(whole, header=whole.header[:3], rows=start, text_columns=3)
