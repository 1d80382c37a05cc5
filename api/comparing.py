"""`compare` and `report`: runs side by side."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine.analysis.audit import Audited
from ..engine.analysis.compare import Comparison, compare_runs
from ..engine.analysis.slices import SliceOptions
from ..engine.analysis.tables import Displayed, Table
from ..engine.runs.finished import FinishedRun
from ..engine.scoring.metrics import Metric, MetricOptions
from ..engine.scoring.verdicts import Verdicts
from ..engine.utils.errors import InputError
from ..engine.utils.spelling import public
from .judging import VerdictOptions, judged_runs
from .run import Run, RunLike, open_run, open_runs


@dataclass(frozen=True)
class CompareOptions(VerdictOptions, SliceOptions, MetricOptions):
    pass


@public(CompareOptions)
def compare(first: RunLike, second: RunLike, **options: Any) -> Comparison:
    """Whether the second run differs from the first by more than chance. A run is a `Run`, a folder or "latest".

    `slice` names extra columns of the data, and adds a row for each of their values.
    """
    chosen, runs = CompareOptions.parse(options), [open_run(first), open_run(second)]
    one, other = judged_runs(runs, chosen.verdicts())
    return compare_runs(one, other, chosen.slice, chosen.metric)


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """What `report` returns."""

    path: Path  # of the HTML file
    recommendation: list[str]  # the sentences at its top
    notes: list[str]  # what the ranking left out or could not tell
    audited: dict[str, Audited]  # by label, for each run that has labels for the audit's questions
    _ranking: Table
    _audit: list[str | Table]

    def _blocks(self) -> list[str | Table]:
        ranking = [self._ranking] * bool(self._ranking.rows)
        return [*self.recommendation, *self.notes, *ranking, *self._audit, f"Report: {self.path}"]


@public(CompareOptions)
def report(
    runs: RunLike | Iterable[RunLike],
    out: str | Path = "report.html",
    *,
    tables: str | Path | None = None,
    **options: Any,
) -> Report:
    """Write one HTML file that recommends a reader, and shows where each fails.

    A run is a `Run`, a run folder, a folder of runs or "latest". The folder `tables` gets each table as CSV, Markdown
    and LaTeX. `slice` names extra columns of the data, and adds a table for each. With `labels` from an audit, the
    result's `audited` has each run's score as people would give it.
    """
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    if not given:
        raise InputError("There is no run to report on. Give at least one.")
    folder = None if tables is None else Path(tables).expanduser()
    chosen, opened = CompareOptions.parse(options), open_runs(given)
    verdicts = chosen.verdicts()
    inputs = [Path(chosen.labels).expanduser()] if isinstance(chosen.labels, str | os.PathLike) else []
    judged = judged_runs(opened, verdicts)
    return write_runs_report(judged, Path(out).expanduser(), folder, (), chosen.slice, chosen.metric, verdicts, inputs)


def write_runs_report(
    runs: Sequence[FinishedRun],
    out: Path,
    tables: Path | None,
    notes: Sequence[str] = (),
    columns: Sequence[str] = (),
    metric: Metric = "correct",
    verdicts: Verdicts | None = None,
    inputs: Sequence[Path] = (),
) -> Report:
    from ..engine.analysis.report.page import write_report

    decision, ranking, audit, table = write_report(runs, out, tables, notes, columns, metric, verdicts, inputs)
    return Report(out, decision.sentences, ranking.notes, audit.scores, table.without_empty_columns(), audit.blocks())
