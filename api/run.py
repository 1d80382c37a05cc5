"""A finished run, as Python holds it."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import msgspec

from ..engine.analysis.causes import CauseFinder
from ..engine.analysis.summary import summary_blocks
from ..engine.analysis.tables import Displayed, Table
from ..engine.data.fetch import explain
from ..engine.runs.finished import FinishedRun, runs_in
from ..engine.runs.results import SetResult
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import as_text
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.workspace import Attempt, Workspace

if TYPE_CHECKING:
    import pyarrow


class Run(Displayed):
    """What `evaluate`, `score` and `load_run` return. Its records stay in its folder until they are asked for."""

    def __init__(self, finished: FinishedRun) -> None:
        self._finished = finished

    @property
    def path(self) -> Path:
        """The run folder."""
        return self._finished.path

    @property
    def correct(self) -> float | None:
        """The share of answers that a person would call right, averaged as `f1` is."""
        return _mean(entry.correct for entry in self.sets.values())

    @property
    def f1(self) -> float | None:
        """The macro average of its sets, from 0 to 100. None where no question has a gold answer."""
        return _mean(entry.f1 for entry in self.sets.values())

    @property
    def em(self) -> float | None:
        """Exact match, averaged as `f1` is."""
        return _mean(entry.em for entry in self.sets.values())

    @property
    def sets(self) -> Mapping[str, SetResult]:
        """Each set's figures, as attributes with the names that results.json gives them."""
        return self._finished.results.sets

    @property
    def results(self) -> dict[str, Any]:
        """The content of results.json."""
        return msgspec.json.decode(msgspec.json.encode(self._finished.results))

    @cached_property
    def records(self) -> "pyarrow.Table":
        """A row for each question, with the fields of records.jsonl and each error's `cause`.

        `context` is the context's key.
        """
        from ..engine.runs.arrow import records_table

        run = self._current()
        records = list(run.records())
        return records_table(records, CauseFinder(run.context_texts(records)).causes(records, "correct"))

    def to_pandas(self) -> Any:
        """`records` as a DataFrame."""
        if not importlib.util.find_spec("pandas"):
            raise InputError("to_pandas needs pandas. Run pip install pandas, or use run.records.")
        return self.records.to_pandas()

    def _current(self) -> FinishedRun:
        if not self._finished.is_current():
            raise InputError(
                f"Another process has replaced this run in {self.path}. Give each run its own {flag('out')}."
            )
        return self._finished

    def _blocks(self) -> list[str | Table]:
        return [*summary_blocks(self._finished.results), f"Run folder: {self.path}"]


RunLike = Run | str | os.PathLike[str]


def _mean(scores: Iterable[float | None]) -> float | None:
    return fmean(held) if (held := [score for score in scores if score is not None]) else None


def run_path(given: str | os.PathLike[str]) -> Path:
    return Workspace().run_folder(given) if isinstance(given, str) else Path(as_text(given)).expanduser()


def open_run(given: RunLike) -> FinishedRun:
    return given._current() if isinstance(given, Run) else FinishedRun.open(run_path(given))


def runs_of(given: RunLike) -> list[FinishedRun]:
    """It may also be a folder of runs, and `latest` stands for all that the last command made."""
    if isinstance(given, Run):
        return [given._current()]
    if isinstance(given, str) and given == "latest" and len(folders := Workspace().latest_runs()) > 1:
        log.info("latest are the runs in %s.", ", ".join(map(str, folders)))
        return list(map(FinishedRun.open, folders))
    return runs_in(run_path(given))


def open_runs(given: Iterable[RunLike]) -> list[FinishedRun]:
    """One that is named twice counts once."""
    return list({run.place: run for each in given for run in runs_of(each)}.values())


def only_run(given: RunLike, fits: Callable[[list[FinishedRun]], list[FinishedRun]] = list) -> FinishedRun:
    """Where `latest` stands for several runs, `fits` must leave one."""
    runs = runs_of(given) if isinstance(given, str) and given == "latest" else [open_run(given)]
    if len(runs) > 1 and len(found := fits(runs)) != 1:
        raise InputError(f"{given} stands for several runs. Give one of {', '.join(str(run.path) for run in runs)}.")
    return found[0] if len(runs) > 1 else runs[0]


@public()
def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a finished run by its folder, or by the word `latest`."""
    return Run(open_run(folder))


def conclude(attempt: Attempt, runs: Sequence[FinishedRun], warn: bool = True) -> None:
    """A run that lacks an official set is given to the caller, but is no `latest`."""
    attempt.folder, attempt.others = runs[-1].path, [run.path for run in runs[:-1]]
    if missing := runs[-1].results.missing_sets:
        attempt.failure = explain(missing)
        if warn:  # a command fails with this message instead
            log.warning("%s", attempt.failure)
