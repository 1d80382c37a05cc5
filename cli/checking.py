"""The workflow of `check`: find the run and its baseline, then write and print the verdict."""

from pathlib import Path

from ..engine.analysis import check_report
from ..engine.analysis.baseline import Baseline
from ..engine.analysis.check import Gate, check_run
from ..engine.runs.finished import FinishedRun
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log
from ..engine.utils.storage import atomic_write
from ..engine.utils.workspace import Workspace
from .tables import print_tables


def save_baseline(workspace: Workspace, run: str, path: Path) -> None:
    finished = FinishedRun.open(workspace.run_folder(run))
    if missing := finished.results.missing_sets:
        raise InputError(f"The run lacks {', '.join(missing)}, which a baseline could not guard. Run it again whole.")
    baseline = Baseline.of(finished)
    baseline.save(path)
    print(f"Baseline of {sum(len(entry.questions) for entry in baseline.sets.values()):,} questions: {path}")


def check(workspace: Workspace, run: str, baseline: str, gate: Gate, junit: Path | None, markdown: Path | None) -> bool:
    """Whether the run passes."""
    finished, path = FinishedRun.open(workspace.run_folder(run)), workspace.run_folder(baseline)
    reports = {file: write for file, write in ((junit, check_report.junit), (markdown, check_report.markdown)) if file}
    for file in reports:
        if file.is_dir() or file.resolve() == path.resolve():
            raise InputError(f"{file} is a folder or the baseline, so no report can go there. Give another file.")
    if path.resolve() == finished.path.resolve():
        log.warning("The run is its own baseline, so nothing can differ. A second run needs another --out.")
    verdict = check_run(finished, FinishedRun.open(path) if path.is_dir() else Baseline.read(path), gate)
    for file, write in reports.items():
        with atomic_write(file) as opened:
            opened.write(write(verdict))
    print_tables(check_report.tables(verdict))
    print(*check_report.summary(verdict), sep="\n")
    return not verdict.failures
