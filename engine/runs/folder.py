"""Writes a run folder: which job it holds, its records as they come, and its predictions and results at the end."""

import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ..data.question import Question
from ..scoring.records import Record
from ..utils.errors import InputError, flag
from ..utils.storage import append, atomic_write, cache_lock, lock_folder, write_document
from .finished import CONTEXTS_FILE, NEXT, RECORDS_FILE, RESULTS_FILE, Context, FinishedRun
from .job import JOB_FILE, Job, stored_job
from .results import Results

_ATTEMPT = ".attempt"


@contextmanager
def claim(path: Path, own: bool) -> Iterator[None]:
    """Take `path`, alone. A folder that qaeval has named, and so is its `own`, is waited for."""
    with cache_lock(path) if own else lock_folder(path):
        path.mkdir(exist_ok=True)
        yield


def attempt_in(path: Path, fresh: bool) -> str:
    """A random name for the command that is writing to `path`. The same command keeps it until `end_attempt`."""
    if fresh or not (path / _ATTEMPT).is_file():
        with atomic_write(path / _ATTEMPT) as file:
            file.write(uuid.uuid4().hex.encode())
    return (path / _ATTEMPT).read_text()


def end_attempt(path: Path) -> None:
    (path / _ATTEMPT).unlink(missing_ok=True)


class RunFolder:
    """Nothing in it changes before `begin`, and a finished run stays until `finish` replaces it."""

    def __init__(self, path: Path, job: Job, fresh: bool, former_settings: Collection[str] = ()) -> None:
        self.path, self._job = path, job
        try:
            self.stored = stored_job(path)
        except InputError:
            if not fresh:
                raise
            self.stored = job  # a damaged one still shows that the folder is qaeval's
        begun = any((path / name).exists() for name in (RESULTS_FILE, RECORDS_FILE))
        if self.stored and begun and not fresh and (other := job.differences(self.stored, former_settings)):
            raise InputError(
                f"{path} holds another job, which differs in {', '.join(other)}. Give another {flag('out')}."
            )
        own = _files(self.stored) if self.stored else []
        for name in (name for name in _files(job) if name not in own and (path / name).exists()):
            raise InputError(
                f"{path / name} is not from a qaeval run, or its {JOB_FILE} is gone. Move it, or give another "
                f"{flag('out')}."
            )
        self._target = path / NEXT if (path / RESULTS_FILE).exists() else path
        self._contexts: set[str] = set()
        self._predicted: set[str] = set()  # the sets that have a prediction

    def require_apart(self, inputs: Iterable[Path]) -> None:
        own = {(self.path / name).resolve() for name in (JOB_FILE, *_files(self.stored or self._job))}
        for path in (path for path in inputs if path.resolve() in own):
            raise InputError(
                f"{path} is an input, and a run in {self.path} would replace it. Give another {flag('out')}."
            )

    def begin(self) -> None:
        shutil.rmtree(self.path / NEXT, ignore_errors=True)
        if self._target == self.path:
            self._remove_stored()
        write_document(self._target / JOB_FILE, self._job)
        (self._target / _predictions_file("")).parent.mkdir(exist_ok=True)

    def add(self, questions: Sequence[Question], records: Sequence[Record]) -> None:
        """Contexts go first, so that no record lacks its own."""
        name, encode_lines = records[0].set, msgspec.json.Encoder().encode_lines
        new = {r.context: q.context for q, r in zip(questions, records, strict=True) if r.context not in self._contexts}
        self._contexts.update(new)
        append(self._target / CONTEXTS_FILE, encode_lines([Context(*entry) for entry in new.items()]))
        append(self._target / RECORDS_FILE, encode_lines(records))
        if texts := {record.id: record.prediction for record in records if record.prediction is not None}:
            entries = msgspec.json.format(msgspec.json.encode(texts), indent=1)[1:-2]
            append(self._target / _predictions_file(name), (b"," if name in self._predicted else b"{") + entries)
            self._predicted.add(name)

    def finish(self, results: Results) -> FinishedRun:
        for name in self._job.sets:
            append(self._target / _predictions_file(name), b"\n}\n" if name in self._predicted else b"{}\n")
        write_document(self._target / RESULTS_FILE, results)
        if self._target != self.path:
            FinishedRun.keep_readable(self.path)
            self._remove_stored()
            for name in (JOB_FILE, *reversed(_files(self._job))):
                (self.path / name).parent.mkdir(exist_ok=True)
                (self._target / name).replace(self.path / name)
            shutil.rmtree(self._target)
        return FinishedRun(self.path, results)

    def _remove_stored(self) -> None:
        for name in _files(self.stored) if self.stored else ():
            (self.path / name).unlink(missing_ok=True)


def _files(job: Job) -> list[str]:
    """The results come first: they go first and are put in last, so a folder that has them is whole."""
    return [RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE, *map(_predictions_file, job.sets)]


def _predictions_file(set_name: str) -> str:
    return f"predictions/{set_name}.json"
