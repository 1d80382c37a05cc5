"""`choose`: readers race on the same questions, until one is surely within the margin of the best."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine.analysis.aligned import labels
from ..engine.analysis.report.outputs import require_report_place
from ..engine.analysis.slices import SliceOptions, slices_of
from ..engine.analysis.tables import Displayed, Table
from ..engine.data.request import given_data
from ..engine.data.sets import load_data
from ..engine.runs.loop import Evaluation
from ..engine.runs.racing import Standing, run_race
from ..engine.scoring.metrics import MetricOptions
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import option
from ..engine.utils.spelling import public
from ..engine.utils.storage import fingerprint, safe_name
from ..engine.utils.workspace import Workspace
from .comparing import Report, write_runs_report
from .evaluation import EvaluateOptions, ReaderLike, found_reader, plan_evaluations
from .run import Run, conclude

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class ChooseOptions(MetricOptions, SliceOptions, EvaluateOptions):
    out: Path | None = option(
        None, f"For the runs and {REPORT_FILE}. Default: the workspace, with the report in the current folder.", "DIR"
    )
    margin: float = option(1.0, "The points by which the choice may fall short of the best, for being faster.", "X")
    all: bool = option(False, "Let every reader answer every question.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (math.isfinite(self.margin) and 0 <= self.margin <= 100):
            raise InputError(f"{flag('margin', self.margin)} is out of range. Give points, from 0 to 100.")


@dataclass(frozen=True, repr=False)
class Choice(Displayed):
    """What `choose` returns."""

    best: str  # the chosen reader's label
    runs: list[Run]  # each reader's, on the questions that it answered
    answered: int  # answers in all
    report: Report  # the report that was written

    def _blocks(self) -> Sequence[str | Table]:
        return self.report._blocks()


@public(ChooseOptions, checkpoint="readers", reader="readers")
def choose(readers: Sequence[ReaderLike], data: Any = None, **options: Any) -> Choice:
    """Choose among readers with as few answers as it takes, and write the report.

    At least 95 times in 100, the choice is within `margin` points of the reader that is best on all of the data.
    Within that, the faster one is preferred. Readers, data and the other keywords are as for `evaluate`.
    """
    return choose_among(readers, options | {"data": given_data(data)}, lambda standings: None)


def choose_among(
    readers: Sequence[ReaderLike], options: Mapping[str, Any], shown: Callable[[list[Standing]], None]
) -> Choice:
    workspace = Workspace()
    with workspace.attempt("choose") as attempt, ExitStack() as stack:
        if not isinstance(readers, list | tuple) or not readers:
            raise InputError("There is nothing to choose among. Give a list of readers.")
        lengths: Any = ChooseOptions.for_each_length(options)
        chosen: ChooseOptions = lengths[0]
        report = (chosen.out or Path()) / REPORT_FILE
        require_report_place(report, None, ())
        names, tasks = plan_evaluations([found_reader(reader) for reader in readers], lengths, stack, load_data, None)
        for column in chosen.slice:
            slices_of(column, ((None, q.extra or {}) for source in tasks[0].data.sets for q in source.questions()))
        seen = Counter[str]()
        for number, name in enumerate(names):
            seen[name] += 1
            names[number] += f"-{seen[name]}" * (seen[name] > 1)
        folders, plain = _folders(names, tasks, chosen.out, workspace), [task.answerer.profile.name for task in tasks]
        entered = {own if plain.count(own) == 1 else name: t for own, name, t in zip(plain, names, tasks, strict=True)}
        runs = run_race(entered, folders, chosen.metric, chosen.margin, chosen.all, chosen.fresh, shown)
        written = write_runs_report(runs, report, None, (), chosen.slice, chosen.metric, tasks[0].verdicts)
        (best,) = (number for number, run in enumerate(runs) if run.results.race and run.results.race.chosen)
        conclude(attempt, [*runs[:best], *runs[best + 1 :], runs[best]])
    answered = sum(entry.questions for run in runs for entry in run.results.sets.values())
    return Choice(labels(runs)[best], list(map(Run, runs)), answered, written)


def _folders(names: Sequence[str], tasks: Sequence[Evaluation], out: Path | None, workspace: Workspace) -> list[Path]:
    """A function with no version is new in every call. It lies apart, so that the endpoints beside it still resume."""
    lasting = [task.job.key for task in tasks if task.answerer.profile.identity]
    home = out or workspace.runs / f"choice-{fingerprint(lasting)[:10]}"
    return [
        home / name if out or task.answerer.profile.identity else workspace.runs / f"{name}-{task.job.key[:10]}"
        for name, task in zip(map(safe_name, names), tasks, strict=True)
    ]
