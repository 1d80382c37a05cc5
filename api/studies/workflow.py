"""`study`, and what it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...engine.analysis.tables import Cell, Displayed, Table
from ...engine.utils.spelling import public
from ...engine.utils.workspace import Attempt, Workspace
from ..comparing import Report, write_runs_report
from ..run import Run
from .estimate import Cost
from .plan import read_plan
from .steps import Schedule


@dataclass(frozen=True, repr=False)
class Study(Displayed):
    """What `study` returns."""

    runs: list[Run]  # those that finished
    report: Report | None  # None after a dry run, or where no run succeeded
    failures: list[str]  # one sentence for each step that failed, or was not tried
    _shown: Sequence[str | Table]

    def _blocks(self) -> Sequence[str | Table]:
        return self._shown


@public()
def study(
    plan: str | os.PathLike[str] | Mapping[str, Any] = "small", *, dry_run: bool = False, out: str | Path | None = None
) -> Study:
    """Train, export and run whatever of a plan is not yet done, and write the report.

    `plan` is a TOML file, the name of a shipped plan, or a dict of the same shape. A step that fails does not stop
    the others, and is listed in `failures`. With `dry_run`, the result only shows the steps.
    """
    return run_study(plan, dry_run, out, lambda schedule: None)[0]


def run_study(
    plan: str | os.PathLike[str] | Mapping[str, Any],
    dry_run: bool,
    out: str | Path | None,
    scheduled: Callable[[Schedule], None],
) -> tuple[Study, Schedule]:
    """`scheduled` is told of the steps before they start."""
    workspace = Workspace()
    with nullcontext(Attempt()) if dry_run else workspace.attempt("study") as attempt:
        schedule = Schedule(read_plan(plan), workspace, None if out is None else Path(out).expanduser())
        scheduled(schedule)
        result = Study([], None, [], step_blocks(schedule)) if dry_run else _carry_out(schedule)
        attempt.folder, attempt.failure = result.runs[-1].path if result.runs else None, " ".join(result.failures)
    return result, schedule


def _carry_out(schedule: Schedule) -> Study:
    runs, failures, folder = schedule.carry_out(), schedule.failures, schedule.folder
    if not runs:
        return Study([], None, failures, failures)
    notes = [*failures, *schedule.plan.notes]
    report = write_runs_report(
        runs, folder / "report.html", folder / "tables", notes, schedule.plan.slices, schedule.plan.metric
    )
    shown: list[str | Table] = [*failures, report._ranking, *report.recommendation, f"Report: {report.path}"]
    return Study(list(map(Run, runs)), report, failures, shown)


def step_blocks(schedule: Schedule) -> list[str | Table]:
    """The steps, with what they are estimated to take."""
    rows: list[list[Cell]] = [[step.action, step.reader, *_cost_cells(step.cost)] for step in schedule.steps]
    blocks: list[str | Table] = [Table(["Step", "Reader", "Time", "Disk"], rows, 2)]
    blocks += [*dict.fromkeys(schedule.outline.remarks), *schedule.plan.notes]
    if not (left := sum(step.cost is not None for step in schedule.steps)):
        return [*blocks, "Every step has been done. One whose weights or data have changed since is done again."]
    cost, free = schedule.cost, _size(schedule.free_bytes)
    needs = f"about {_duration(cost.seconds)} and {_size(cost.bytes)} of the {free} free"
    return [*blocks, f"To do: {left} of {len(rows)} steps, in {needs}.", schedule.estimator.basis]


def _cost_cells(cost: Cost | None) -> tuple[str, str]:
    if cost is None:
        return "done", ""
    return (_duration(cost.seconds), _size(cost.bytes)) if cost.seconds else ("unknown", "")


def _duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("days", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * s), ("s", 1))
    return f"{max(1, round(seconds / size)):,} {unit}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
