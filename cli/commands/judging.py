"""`compare`, `check`, `report` and `study`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...engine.analysis.check import MAX_F1_DROP, Gate
from ...engine.analysis.compare import compare_runs
from ...engine.runs.finished import FinishedRun, open_runs
from ...engine.utils.errors import InputError, RunError
from ...engine.utils.storage import to_json
from ...engine.utils.workspace import Workspace
from .. import checking, tables
from .. import options as opt

_Run = Annotated[str, Argument(metavar="RUN", help="A run folder, or the word latest.")]


def compare(first: _Run, second: _Run, json: opt.Json = False) -> None:
    """Say whether the second run differs from the first by more than chance."""
    comparison = compare_runs(*(FinishedRun.open(Workspace().run_folder(run)) for run in (first, second)))
    if json:
        typer.echo(to_json(comparison), nl=False)
    else:
        tables.print_comparison(comparison)


def check(
    run: _Run,
    baseline: Annotated[str | None, Option(metavar="RUN_OR_FILE", help="What the run must not fall behind.")] = None,
    save_baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Write the run as a baseline to commit. It holds none of the text.")
    ] = None,
    max_f1_drop: Annotated[float, Option(metavar="X", help="F1 points that a set may lose.")] = MAX_F1_DROP,
    max_changed: Annotated[
        float | None, Option(metavar="PERCENT", help="The share of a set's answers that may change. Default: any.")
    ] = None,
    max_slowdown: Annotated[
        float | None, Option(metavar="RATIO", help="The most time, over the baseline's, as in 1.2. Default: any.")
    ] = None,
    common_questions: Annotated[
        bool, Option("--common-questions", help="Compare only the questions that both sides have.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as Markdown.")] = None,
) -> None:
    """Fail when a run is worse than its baseline: the regression gate for CI."""
    gate = Gate(max_f1_drop, max_changed, max_slowdown, common_questions)
    if save_baseline and baseline is None:
        if gate != Gate() or junit or markdown:
            raise InputError("--save-baseline checks nothing. Give limits and reports with --baseline.")
        checking.save_baseline(Workspace(), run, save_baseline)
    elif save_baseline or not baseline:
        raise InputError("Give either --baseline RUN_OR_FILE or --save-baseline FILE.")
    elif not checking.check(Workspace(), run, baseline, gate, junit, markdown):
        raise typer.Exit(1)


def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run folders, folders of them, or the word latest.")],
    out: Annotated[Path, Option(metavar="FILE.html", help="The report.")] = Path("report.html"),
    tables_folder: Annotated[
        Path | None, Option("--tables", metavar="DIR", help="Also write each table here as CSV, Markdown and LaTeX.")
    ] = None,
) -> None:
    """Write one HTML file that recommends a reader, and shows where each fails."""
    from ...engine.analysis.report.page import write_report

    verdict = write_report(open_runs(map(Workspace().run_folder, runs)), out, tables_folder)
    tables.print_lines(*verdict.sentences, *verdict.notes, f"Report: {out}")


def study(
    plan: Annotated[str, Argument(metavar="[PLAN]", help="A TOML file, or small, paper-multi or paper.")] = "small",
    dry_run: Annotated[bool, Option("--dry-run", help="List the steps, with their time and disk, and stop.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the report here, not into the workspace.")] = None,
) -> None:
    """Train, export and run whatever of a plan is not yet done, and end with the report."""
    from ...engine.analysis.report.page import write_report
    from ..study.listing import print_steps
    from ..study.plan import read_plan
    from ..study.work import Study

    whole = Study(read_plan(plan), Workspace(), out)
    print_steps(whole)
    if dry_run:
        return
    if runs := whole.carry_out():
        page, notes = whole.folder / "report.html", [*whole.failures, *whole.plan.notes]
        verdict = write_report(runs, page, whole.folder / "tables", notes)
        print()
        tables.print_tables([verdict.table()])
        tables.print_lines(*verdict.sentences, f"Report: {page}")
    if whole.failures:
        raise RunError("\n  ".join(["The study is incomplete. The same command tries these again:", *whole.failures]))
