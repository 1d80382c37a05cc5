"""`check`: find the run and its baseline, judge, and write the reports."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine.analysis import check_report
from ..engine.analysis.baseline import Baseline
from ..engine.analysis.check import Gate, Verdict, check_floor, check_run
from ..engine.analysis.tables import Displayed, Table
from ..engine.runs.finished import FinishedRun
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import option
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.storage import atomic_write
from .run import Run, RunLike, open_run, run_path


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


class Reports:
    """The files of --junit and --markdown. They never keep an earlier check's verdict."""

    def __init__(self, options: Mapping[str, Any], baseline: object) -> None:
        def path(given: object) -> Path | None:
            return Path(given).expanduser() if given and isinstance(given, str | os.PathLike) else None

        self._files = [path(options.get(name)) for name in ("junit", "markdown")]
        baselines = {held.resolve() for held in map(path, (baseline, options.get("save_baseline"))) if held}
        self.refused = [file for file in self._files if file and (file.is_dir() or file.resolve() in baselines)]

    def write(self, junit: bytes, markdown: bytes) -> None:
        files = {f: text for f, text in zip(self._files, (junit, markdown), strict=True) if f and f not in self.refused}
        for file in files:  # first, since a write can fail
            file.unlink(missing_ok=True)
        for file, content in files.items():
            with atomic_write(file) as opened:
                opened.write(content)

    def write_error(self, message: str) -> None:
        self.write(check_report.junit_error(message), check_report.markdown_error(message))


@public(CheckOptions)
def check(run: RunLike, baseline: RunLike | None = None, **options: Any) -> CheckResult:
    """Hold a run against a baseline, which is a file or another run. The keywords are the options of `qaeval check`.

    A run that falls behind gives a result whose `passed` is false. `InputError` means that nothing could be judged.
    With `save_baseline` in place of a baseline, the run is written to that file. `min_f1` needs neither.
    """
    reports = Reports(options, baseline)
    reports.write_error("The check has not finished.")
    try:
        return _check(run, baseline, CheckOptions.parse(options), reports)
    except Exception as error:
        reports.write_error(str(error))
        raise


def _check(run: RunLike, baseline: RunLike | None, chosen: CheckOptions, reports: Reports) -> CheckResult:
    if reports.refused:
        raise InputError(
            f"{reports.refused[0]} is a folder or the baseline, so no report can go there. Give another file."
        )
    if chosen.min_f1 is not None and not (baseline or chosen.save_baseline):
        for name in sorted(chosen.changed().keys() - {"min_f1", "slice", "junit", "markdown"}):
            raise InputError(
                f"{flag(name.replace('_', '-'))} needs a baseline. Give {flag('baseline', 'RUN_OR_FILE')}."
            )
        return _conclude(check_floor(open_run(run), chosen), reports)
    if bool(chosen.save_baseline) == bool(baseline):
        raise InputError(
            f"Give either {flag('baseline', 'RUN_OR_FILE')} or {flag('save-baseline', 'FILE')}, or only a floor with "
            f"{flag('min-f1', 'X')}."
        )
    if baseline:
        return _conclude(_judge(run, baseline, chosen), reports)
    if chosen.changed().keys() != {"save_baseline"}:
        raise InputError(f"{flag('save-baseline')} checks nothing. Give limits and reports with {flag('baseline')}.")
    assert chosen.save_baseline
    return _save(open_run(run), chosen.save_baseline)


def _save(run: FinishedRun, path: Path) -> CheckResult:
    if missing := run.results.missing_sets:
        raise InputError(f"The run lacks {', '.join(missing)}, which a baseline could not guard. Run it again whole.")
    baseline = Baseline.of(run)
    baseline.save(path)
    count = sum(len(entry.questions) for entry in baseline.sets.values())
    return CheckResult(True, [], [f"Baseline of {count:,} questions: {path}"])


def _judge(run: RunLike, baseline: RunLike, options: CheckOptions) -> Verdict:
    finished = open_run(run)
    path = None if isinstance(baseline, Run) else run_path(baseline)
    old = Baseline.read(path) if path and not path.is_dir() else open_run(path or baseline)
    if isinstance(old, FinishedRun) and old.place == finished.place:
        log.warning(f"The run is its own baseline, so nothing can differ. A second run needs another {flag('out')}.")
    return check_run(finished, old, options)


def _conclude(verdict: Verdict, reports: Reports) -> CheckResult:
    reports.write(check_report.junit(verdict), check_report.markdown(verdict))
    failures = [f"{finding.subject}, {finding.rule}: {finding.message}" for finding in verdict.failures]
    return CheckResult(not failures, failures, [*check_report.tables(verdict), *check_report.summary(verdict)])
