"""A finished run folder, opened for reading."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..utils.errors import InputError
from ..utils.storage import read_document
from .folder import (
    CONTEXTS_FILE,
    JOB_FILE,
    RESULTS_FILE,
    Context,
    checked_records,
    read_lines,
    stored_job,
)
from .records import Record
from .results import Scores


@dataclass(frozen=True)
class FinishedRun:
    path: Path
    results: Scores  # a `Results` where `run` made the folder, and not `score`

    @classmethod
    def open(cls, path: Path) -> "FinishedRun":
        job = stored_job(path)
        if job is None:
            inner = ", ".join(sorted(str(file.parent) for file in path.glob(f"*/{JOB_FILE}")))
            if inner:
                raise InputError(f"{path} holds runs in folders of their own. Give one of {inner}.")
            raise InputError(f"{path} is not a run folder. Give the one that qaeval run printed, or the word latest.")
        if not (path / RESULTS_FILE).exists():
            raise InputError(f"The run in {path} is not finished. Its command resumes it.")
        return cls(path, read_document(path / RESULTS_FILE, job.results_type, fix="Its command repairs the run."))

    def records(self) -> Iterator[Record]:
        return checked_records(self.path, self.results)

    def contexts(self) -> Iterator[Context]:
        if not (path := self.path / CONTEXTS_FILE).is_file():
            raise InputError(f"{path} is missing. Its command repairs the run.")
        return read_lines(path, Context)

    def context_texts(self, records: Iterable[Record]) -> dict[str, str]:
        """By key. It holds those of all `records`."""
        texts = {context.key: context.text for context in self.contexts()}
        if lacking := len({record.context for record in records} - texts.keys()):
            raise InputError(f"{self.path / CONTEXTS_FILE} lacks {lacking:,} contexts. Its command repairs the run.")
        return texts


def open_runs(paths: Iterable[Path]) -> list[FinishedRun]:
    """Each of `paths` is a run, or a folder of runs. One that is named twice counts once."""
    inside = [[p] if stored_job(p) else sorted(f.parent for f in p.glob(f"*/{JOB_FILE}")) or [p] for p in paths]
    return [FinishedRun.open(path) for path in {path.resolve(): path for some in inside for path in some}.values()]
