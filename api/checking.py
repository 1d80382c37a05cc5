"""`check`: find the run and its baseline, judge, and write the reports."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..engine.analysis import check_report
from ..engine.analysis.baseline import Baseline
from ..engine.analysis.check import Gate, Verdict, check_floor, check_run
from ..engine.analysis.differences import Fact, run_facts
from ..engine.analysis.tables import Displayed, Table
from ..engine.runs.finished import NEXT, FinishedRun
from ..engine.runs.judged import unstopped
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import option
from ..engine.utils.spelling import public
from ..engine.utils.storage import atomic_write
from .judging import VerdictOptions, judged_runs
from .run import Run, RunLike, only_run, run_path


@dataclass(frozen=True)
class CheckOptions(VerdictOptions, Gate):
    junit: Path | None = option(None, "Write the verdict as JUnit XML.", "FILE")
    markdown: Path | None = option(None, "Write the verdict as Markdown.", "FILE")
    save_baseline: Path | None = option(
        None, "Write the run as a baseline to commit. It holds none of the text.", "FILE"
    )


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed):
    """It is true where the run passed, so `assert qaeval.check(...)` is a gate too."""

    passed: bool  # no rule failed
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
        self.refused = [file for file in self._files if file and (_is_foreign(file) or file.resolve() in baselines)]
        if all(self._files) and len({file.resolve() for file in self._files if file}) == 1:
            self.refused = [file for file in self._files if file]

    def write(self, junit: bytes, markdown: bytes) -> None:
        files = {f: text for f, text in zip(self._files, (junit, markdown), strict=True) if f and f not in self.refused}
        for file in files:  # first, since a write can fail
            file.unlink(missing_ok=True)
        for file, content in files.items():
            with atomic_write(file) as opened:
                opened.write(content)

    def write_error(self, message: str) -> None:
        self.write(check_report.junit_error(message), check_report.markdown_error(message))


def _is_foreign(file: Path) -> bool:
    if not file.is_file():
        return file.exists()
    with file.open("rb") as opened:
        return bool(start := opened.read(200)) and not check_report.is_report(start)


@public(CheckOptions)
def check(run: RunLike, baseline: RunLike | None = None, **options: Any) -> CheckResult:
    """Hold a run against a baseline, which is a file or another run. The keywords are the options of `qaeval check`.

    A run that falls behind gives a result whose `passed` is false. `InputError` means that nothing could be judged.
    With `save_baseline` in place of a baseline, the run is written to that file. A floor needs neither.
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
            f"{reports.refused[0]} is a folder, the baseline or a file of another kind, so no report can go there. "
            "Give another file."
        )
    given = chosen.changed().keys() - {entry.name for entry in VerdictOptions.declared()}
    if chosen.floors and not (baseline or chosen.save_baseline):
        for name in sorted(given - {"min_f1", "min_correct", "slice", "junit", "markdown"}):
            raise InputError(
                f"{flag(name.replace('_', '-'))} needs a baseline. Give {flag('baseline', 'RUN_OR_FILE')}."
            )
    elif bool(chosen.save_baseline) == bool(baseline):
        raise InputError(
            f"Give either {flag('baseline', 'RUN_OR_FILE')} or {flag('save-baseline', 'FILE')}, or only a floor with "
            f"{flag('min-correct', 'X')} or {flag('min-f1', 'X')}."
        )
    if baseline:
        return _conclude(_judge(run, baseline, chosen), reports)
    if chosen.save_baseline and given != {"save_baseline"}:
        raise InputError(f"{flag('save-baseline')} checks nothing. Give limits and reports with {flag('baseline')}.")
    (finished,) = judged_runs([_whole(only_run(run))], chosen.verdicts())
    return (
        _save(finished, chosen.save_baseline)
        if chosen.save_baseline
        else _conclude(check_floor(finished, chosen), reports)
    )


def _save(run: FinishedRun, path: Path) -> CheckResult:
    if missing := run.results.missing_sets:
        raise InputError(f"The run lacks {', '.join(missing)}, which a baseline could not guard. Run it again whole.")
    baseline = Baseline.of(run)
    baseline.save(path)
    count = sum(len(entry.questions) for entry in baseline.sets.values())
    return CheckResult(True, [], [f"Baseline of {count:,} questions: {path}"])


def _judge(run: RunLike, baseline: RunLike, options: CheckOptions) -> Verdict:
    is_file = not (isinstance(baseline, Run) or baseline == "latest" or run_path(baseline).is_dir())
    old = Baseline.read(run_path(baseline)) if is_file and not isinstance(baseline, Run) else only_run(baseline)
    facts = old.facts if isinstance(old, Baseline) else run_facts(old.results)
    finished, verdicts = _whole(only_run(run, partial(_of_baseline, facts))), options.verdicts()
    if isinstance(old, Baseline):
        return check_run(judged_runs([finished], verdicts)[0], old, options, verdicts.labels)
    if old.place == finished.place:
        raise InputError(
            f"The run and its baseline are both {finished.path}, so the check could not fail. Save a baseline with "
            f"{flag('save-baseline', 'FILE')}, or make the second run in another folder."
        )
    finished, old = judged_runs([finished, unstopped(old)], verdicts)
    return check_run(finished, old, options, verdicts.labels)


def _of_baseline(facts: Mapping[str, Fact], runs: list[FinishedRun]) -> list[FinishedRun]:
    """Of one command's runs, those of the baseline's reader, and if that leaves several, at its length."""
    own = [run for run in runs if run.results.reader == facts.get("reader")]
    return own if len(own) < 2 else [run for run in own if run.results.length == facts.get("length")]


def _whole(run: FinishedRun) -> FinishedRun:
    if (run.path / NEXT).exists() and not run.kept:
        raise InputError(
            f"A later run into {run.path} has not finished, so the one there is outdated. Repeat its command."
        )
    return unstopped(run)


def _conclude(verdict: Verdict, reports: Reports) -> CheckResult:
    reports.write(check_report.junit(verdict), check_report.markdown(verdict))
    failures = [f"{finding.subject}, {finding.rule}: {finding.message}" for finding in verdict.failures]
    return CheckResult(not failures, failures, [*check_report.tables(verdict), *check_report.summary(verdict)])
