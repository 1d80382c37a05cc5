"""`check`: find the run and its baseline, judge, and write the reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine.analysis import check_report
from ..engine.analysis.baseline import Baseline
from ..engine.analysis.check import Gate, check_run
from ..engine.analysis.tables import Displayed, Table
from ..engine.runs.finished import FinishedRun
from ..engine.utils.errors import InputError
from ..engine.utils.options import option
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.storage import atomic_write
from .run import RunLike, open_run, run_path


@dataclass(frozen=True)
class CheckOptions(Gate):
    junit: Path | None = option(None, "Write the verdict as JUnit XML.", "FILE")
    markdown: Path | None = option(None, "Write the verdict as Markdown.", "FILE")
    save_baseline: Path | None = option(
        None, "Write the run as a baseline to commit. It holds none of the text.", "FILE"
    )


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed):
    """It is true where the run passed, so `assert qaeval.check(...)` is a gate too."""

    passed: bool
    failures: list[str]  # one sentence for each rule and set that failed
    _shown: Sequence[str | Table]

    def __bool__(self) -> bool:
        return self.passed

    def _blocks(self) -> Sequence[str | Table]:
        return self._shown


@public(CheckOptions)
def check(run: RunLike, baseline: RunLike | None = None, **options: Any) -> CheckResult:
    """Hold a run against a baseline, which is a file or another run. The keywords are the options of `qaeval check`.

    A run that falls behind gives a result whose `passed` is false. `InputError` means that nothing could be judged.
    With `save_baseline` in place of a baseline, the run is written to that file.
    """
    chosen = CheckOptions.parse(options)
    if bool(chosen.save_baseline) == bool(baseline):
        raise InputError("Give either --baseline RUN_OR_FILE or --save-baseline FILE.")
    if baseline:
        return _judge(run, baseline, chosen)
    if chosen.changed().keys() != {"save_baseline"}:
        raise InputError("--save-baseline checks nothing. Give limits and reports with --baseline.")
    assert chosen.save_baseline
    return _save(open_run(run), chosen.save_baseline)


def _save(run: FinishedRun, path: Path) -> CheckResult:
    if missing := run.results.missing_sets:
        raise InputError(f"The run lacks {', '.join(missing)}, which a baseline could not guard. Run it again whole.")
    baseline = Baseline.of(run)
    baseline.save(path)
    count = sum(len(entry.questions) for entry in baseline.sets.values())
    return CheckResult(True, [], [f"Baseline of {count:,} questions: {path}"])


def _judge(run: RunLike, baseline: RunLike, options: CheckOptions) -> CheckResult:
    finished, path = open_run(run), run_path(baseline)
    writers = (options.junit, check_report.junit), (options.markdown, check_report.markdown)
    reports = {file: write for file, write in writers if file}
    for file in reports:
        if file.is_dir() or file.resolve() == path.resolve():
            raise InputError(f"{file} is a folder or the baseline, so no report can go there. Give another file.")
    if path.resolve() == finished.path.resolve():
        log.warning("The run is its own baseline, so nothing can differ. A second run needs another --out.")
    verdict = check_run(finished, FinishedRun.open(path) if path.is_dir() else Baseline.read(path), options)
    for file, write in reports.items():
        with atomic_write(file) as opened:
            opened.write(write(verdict))
    failures = [f"{finding.subject}, {finding.rule}: {finding.message}" for finding in verdict.failures]
    return CheckResult(not failures, failures, [*check_report.tables(verdict), *check_report.summary(verdict)])
