"""The run folder: which job it holds, its records as they come, and its predictions and results at the end."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from ..backends.choice import Runtime
from ..data.question import Question, text_key
from ..data.sets import Data, QuestionSet
from ..runtime.shards import cut_shards
from ..utils.errors import InputError, RunError
from ..utils.progress import log
from ..utils.storage import Document, atomic_write, fingerprint, lock_folder, read_document, write_document
from ..utils.version import FIRST_RELEASE
from .records import GivenAnswer, Record, make_record
from .results import Results, Scores, TimedScores

JOB_FILE = "job.json"
RESULTS_FILE = "results.json"
RECORDS_FILE = "records.jsonl"
CONTEXTS_FILE = "contexts.jsonl"
PREDICTIONS = "predictions"
RUN_AGAIN = "Restore it, or run again with --fresh."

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
    return read_document(path / JOB_FILE, Job, fix=RUN_AGAIN) if (path / JOB_FILE).is_file() else None


@contextmanager
def claim(path: Path, job: Job, fresh: bool) -> Iterator["RunFolder"]:
    """Take `path` for `job`, alone. Nothing in it changes before `RunFolder.begin`."""
    with lock_folder(path):
        yield RunFolder(path, job, fresh)


class RunFolder:
    def __init__(self, path: Path, job: Job, fresh: bool) -> None:
        self.path, self._job = path, job
        try:
            self._stored = stored_job(path)
        except InputError:
            if not fresh:
                raise
            self._stored = job  # a damaged one still shows that the folder is qaeval's
        self._last_context = "", text_key("")
        self._contexts: set[str] = set()
        if self._stored is None:
            for name in (RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE, *map(_predictions_file, job.sets)):
                if (path / name).exists():
                    raise InputError(
                        f"{path / name} is not from a qaeval run, or its {JOB_FILE} is gone. Move it, or give "
                        "another --out."
                    )
        elif self._stored.key != job.key and not fresh:
            raise InputError(
                f"{path} holds another job, which differs in {_differences(self._stored, job)}. Give another --out, "
                "or --fresh to replace it."
            )
        self._resuming = self._stored is not None and not fresh

    def stored_results(self, data: Data) -> Scores | None:
        """Those of the finished run, whose other files are written again where they are damaged.

        None where there is work to do. A finished run that has lost records or its results then resumes.
        """
        if not (self._resuming and (self.path / RESULTS_FILE).exists()):
            return None
        self._drop_torn_lines()
        try:
            results = read_document(self.path / RESULTS_FILE, self._job.results_type, fix="")
        except InputError as error:
            self._reopen(str(error))
            return None
        if lost := sum(entry.questions for entry in results.sets.values()) - sum(1 for _ in self._records()):
            self._reopen(f"{self.path / RECORDS_FILE} has lost {lost:,} records.")
            return None
        self._restore_contexts(data)
        self._update_extra(data)
        if rewritten := self._write_predictions(checked_records(self.path, results)):
            log.warning("%s was missing or damaged, and has been written again.", ", ".join(map(str, rewritten)))
        return results

    def _reopen(self, fault: str) -> None:
        log.warning("%s What is missing is made again.", fault.strip())
        (self.path / RESULTS_FILE).unlink()

    def _drop_torn_lines(self) -> None:
        for name in (RECORDS_FILE, CONTEXTS_FILE):
            _drop_torn_line(self.path / name)

    def _records(self) -> Iterator[Record]:
        return distinct_records(self.path, self._job.sets)

    def _restore_contexts(self, data: Data) -> None:
        """Write again those that its records need, and that are missing or are not the text of their key."""
        path = self.path / CONTEXTS_FILE
        try:
            self._contexts = {c.key if c.key == text_key(c.text) else "" for c in read_lines(path, Context)}
        except InputError:
            self._contexts = {""}
        if "" in self._contexts:
            path.write_bytes(b"")
            self._contexts = set()
        if lacking := {record.context for record in self._records()} - self._contexts:
            log.warning("%s has lost %d contexts, which are written again.", path, len(lacking))
            for shard in (shard for source in data.sets for shard in cut_shards(source.questions())):
                self._add_contexts(shard)

    def _update_extra(self, data: Data) -> None:
        """Extra columns shape no answer, so editing them makes no other job. The records take the new values."""
        if not (path := self.path / RECORDS_FILE).stat().st_size:
            return
        extra = {(source.name, q.id): q.extra for source in data.sets for q in source.questions() if q.extra}
        if all(record.extra == extra.get((record.set, record.id), {}) for record in self._records()):
            return
        with atomic_write(path) as file:
            for record in self._records():
                updated = msgspec.structs.replace(record, extra=extra.get((record.set, record.id), {}))
                file.write(msgspec.json.encode(updated) + b"\n")
        log.info("The records in %s now have the data's current extra columns.", self.path)

    def _add_contexts(self, questions: Sequence[Question]) -> dict[str, str]:
        """Gives each one's key. A long context may fill several shards, and is hashed once."""
        keys = dict([self._last_context])
        keys = {text: keys.get(text) or text_key(text) for text in dict.fromkeys(q.context for q in questions)}
        self._last_context = questions[-1].context, keys[questions[-1].context]
        _append(self.path / CONTEXTS_FILE, [Context(k, text) for text, k in keys.items() if k not in self._contexts])
        self._contexts.update(keys.values())
        return keys

    def begin(self, resume: Data | None = None) -> Iterator[Record]:
        """Make the folder ready for records. With the data to `resume` on, give those that it already holds."""
        if not (resume and self._resuming):
            old_sets = self._stored.sets if self._stored else ()
            for name in (RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE, *map(_predictions_file, old_sets)):
                (self.path / name).unlink(missing_ok=True)
            write_document(self.path / JOB_FILE, self._job)
        self._drop_torn_lines()
        if resume:
            self._restore_contexts(resume)
            self._update_extra(resume)
        return self._records()

    def add(self, source: QuestionSet, questions: Sequence[Question], answers: Sequence[GivenAnswer]) -> list[Record]:
        """Score one shard and append it. Contexts go first, so that no record lacks its own."""
        keys = self._add_contexts(questions)
        records = [make_record(source, q, keys[q.context], a) for q, a in zip(questions, answers, strict=True)]
        _append(self.path / RECORDS_FILE, records)
        return records

    def sort_records(self, data: Data) -> None:
        """Into the order of the data."""
        keys = ((source.name, question.id) for source in data.sets for question in source.questions())
        ranks, path = {key: rank for rank, key in enumerate(keys)}, self.path / RECORDS_FILE
        places = [ranks[record.set, record.id] for record in self._records()]
        if places != sorted(places):
            with path.open("rb") as file:
                lines = sorted(zip(places, file, strict=True))
            with atomic_write(path) as file:
                file.writelines(line for _, line in lines)

    def finish(self, results: Scores) -> None:
        self._write_predictions(read_lines(self.path / RECORDS_FILE, Record))
        write_document(self.path / RESULTS_FILE, results)

    def _write_predictions(self, records: Iterable[Record]) -> list[Path]:
        """Gives the files that did not hold them yet."""
        contents, written = {name: bytearray() for name in self._job.sets}, []
        for record in records:
            if record.prediction is not None:
                contents[record.set] += b",\n" + msgspec.json.encode({record.id: record.prediction})[1:-1]
        for name, entries in contents.items():
            path, content = self.path / _predictions_file(name), b"{" + entries[1:] + b"\n" * bool(entries) + b"}\n"
            if not path.is_file() or path.read_bytes() != content:
                with atomic_write(path) as file:
                    file.write(content)
                written.append(path)
        return written


def distinct_records(folder: Path, sets: Iterable[str]) -> Iterator[Record]:
    path, ids = folder / RECORDS_FILE, {name: set[str]() for name in sets}
    for record in read_lines(path, Record):
        if record.set not in ids or record.id in ids[record.set]:
            raise InputError(f"{path} does not hold each question once: {record.id} is one too many. {RUN_AGAIN}")
        ids[record.set].add(record.id)
        yield record


def checked_records(folder: Path, results: Scores) -> Iterator[Record]:
    """Read to their end, they are exactly the questions that `results` count, with the scores that it has."""
    path, counts, sums = folder / RECORDS_FILE, Counter[str](), defaultdict[str, float](float)
    for record in distinct_records(folder, results.sets) if path.is_file() else ():
        counts[record.set] += 1
        sums[record.set] += record.f1 or 0.0
        yield record
    for name, entry in results.sets.items():
        if counts[name] != entry.questions:
            raise InputError(f"{path} does not hold each question of {RESULTS_FILE}. Its command repairs the run.")
        if not math.isclose(sums[name], (entry.f1 or 0.0) * entry.scored, rel_tol=1e-9, abs_tol=1e-6):
            raise InputError(f"The F1 of {name} in {folder / RESULTS_FILE} is not that of {RECORDS_FILE}. {RUN_AGAIN}")


def _predictions_file(set_name: str) -> str:
    return f"{PREDICTIONS}/{set_name}.json"


def _differences(old: Job, new: Job) -> str:
    prints = old.fingerprints, new.fingerprints
    names = [name for name in prints[1] | prints[0] if prints[0].get(name) != prints[1].get(name)]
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
    if not path.exists():
        path.touch()
    with path.open("rb") as file:
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
    if whole < path.stat().st_size:
        os.truncate(path, whole)


def read_lines(path: Path, kind: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(kind)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield decoder.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InputError(f"{path}, line {number} is damaged ({error}). Run again with --fresh.") from error
