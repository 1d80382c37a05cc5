"""The run folder: which job it holds, its records as they come, and its predictions and results at the end."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from ..backends.choice import Runtime
from ..data.question import Question, text_key
from ..types import Answer
from ..utils.errors import InputError, RunError
from ..utils.storage import Document, atomic_write, fingerprint, lock_folder, read_document, write_document
from ..utils.version import FIRST_RELEASE
from .records import Record, make_record
from .results import Results, Scores, TimedScores

JOB_FILE = "job.json"
RESULTS_FILE = "results.json"
RECORDS_FILE = "records.jsonl"
CONTEXTS_FILE = "contexts.jsonl"
PREDICTIONS = "predictions"

T = TypeVar("T")


class Job(Document, frozen=True, kw_only=True):
    """Work is reused only between jobs of one `key`."""

    fingerprints: dict[str, str]
    sets: tuple[str, ...]
    runtime: Runtime | None = None  # None for scored predictions, and for a Python function
    versions: dict[str, str] = msgspec.field(default_factory=dict)  # of the packages that shape answers

    @property
    def key(self) -> str:
        """qaeval's own version makes no other job. It counts as the first release's, which named folders by this."""
        versions = self.versions | ({"qaeval": FIRST_RELEASE} if "qaeval" in self.versions else {})
        return fingerprint(msgspec.structs.replace(self, versions=versions))

    @property
    def results_type(self) -> type[Scores]:
        return Results if self.runtime else TimedScores if "function" in self.fingerprints else Scores


class Context(msgspec.Struct, gc=False):
    key: str
    text: str


def stored_job(path: Path) -> Job | None:
    return read_document(path / JOB_FILE, Job) if (path / JOB_FILE).is_file() else None


@contextmanager
def claim(path: Path, job: Job, fresh: bool) -> Iterator["RunFolder"]:
    """Take `path` for `job`, alone. Nothing in it changes before `RunFolder.begin`."""
    with lock_folder(path):
        yield RunFolder(path, job, fresh)


class RunFolder:
    def __init__(self, path: Path, job: Job, fresh: bool) -> None:
        self.path, self._job = path, job
        self._stored = stored_job(path)
        self._contexts: set[str] = set()
        if self._stored is None:
            for name in (RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE, *map(_predictions_file, job.sets)):
                if (path / name).exists():
                    raise InputError(f"{path / name} is not from a qaeval run. Move it, or give another --out.")
        elif self._stored.key != job.key and not fresh:
            raise InputError(
                f"{path} holds another job, which differs in {_differences(self._stored, job)}. Give another --out, "
                "or --fresh to replace it."
            )
        self._resuming = self._stored is not None and not fresh

    @property
    def finished(self) -> bool:
        return self._resuming and (self.path / RESULTS_FILE).exists()

    def begin(self, resume: bool = True) -> Iterator[Record]:
        """Make the folder ready for records, and give those that it already holds."""
        if not (resume and self._resuming):
            old_sets = self._stored.sets if self._stored else ()
            for name in (RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE, *map(_predictions_file, old_sets)):
                (self.path / name).unlink(missing_ok=True)
            write_document(self.path / JOB_FILE, self._job)
        for name in (RECORDS_FILE, CONTEXTS_FILE):
            _drop_torn_line(self.path / name)
        self._contexts = {context.key for context in read_lines(self.path / CONTEXTS_FILE, Context)}
        return read_lines(self.path / RECORDS_FILE, Record)

    def add(self, set_name: str, questions: Sequence[Question], answers: Sequence[Answer | str | None]) -> list[Record]:
        """Score one shard and append it. Contexts go first, so that no record lacks its own."""
        keys = {text: text_key(text) for text in dict.fromkeys(question.context for question in questions)}
        _append(self.path / CONTEXTS_FILE, [Context(k, text) for text, k in keys.items() if k not in self._contexts])
        self._contexts.update(keys.values())
        records = [make_record(set_name, q, keys[q.context], a) for q, a in zip(questions, answers, strict=True)]
        _append(self.path / RECORDS_FILE, records)
        return records

    def finish(self, results: Scores) -> None:
        with ExitStack() as stack:
            files = {n: stack.enter_context(atomic_write(self.path / _predictions_file(n))) for n in self._job.sets}
            for record in read_lines(self.path / RECORDS_FILE, Record):
                if record.prediction is not None:
                    file = files[record.set]
                    file.write(b",\n" if file.tell() else b"{\n")
                    file.write(msgspec.json.encode({record.id: record.prediction})[1:-1])
            for file in files.values():
                file.write(b"\n}\n" if file.tell() else b"{}\n")
        write_document(self.path / RESULTS_FILE, results)


def _predictions_file(set_name: str) -> str:
    return f"{PREDICTIONS}/{set_name}.json"


def _differences(old: Job, new: Job) -> str:
    names = [name for name, value in new.fingerprints.items() if old.fingerprints.get(name) != value]
    if old.runtime != new.runtime:
        names.append("backend, device or precision")
    return ", ".join(names or ["package versions"])


def _append(path: Path, lines: Sequence[msgspec.Struct]) -> None:
    if lines:
        try:
            with path.open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            raise RunError(
                f"Cannot write {path}: {error.strerror}. Make room, and the same command goes on."
            ) from error


def _drop_torn_line(path: Path) -> None:
    """A kill or a full disk can leave half a line at the end. Its question is simply answered again."""
    path.touch()
    with path.open("rb") as file:
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
    os.truncate(path, whole)


def read_lines(path: Path, kind: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(kind)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield decoder.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InputError(f"{path}, line {number} is damaged ({error}). Run again with --fresh.") from error
