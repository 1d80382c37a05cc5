"""A finished run folder, opened for reading."""

import io
import math
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, ClassVar, TypeVar

import msgspec

from ..scoring.records import Record
from ..utils.errors import InputError
from ..utils.storage import atomic_write, read_document, write_document
from .job import JOB_FILE, stored_job
from .migrations import lacks_verdicts, with_timed, with_verdicts
from .results import Results
from .tally import with_scores_of

RESULTS_FILE, RECORDS_FILE, CONTEXTS_FILE = "results.json", "records.jsonl", "contexts.jsonl"
NEXT = ".next"  # in a run folder: the run that is to replace it, until that has finished
_REPAIR = "Its command repairs the run."
T = TypeVar("T")


class Context(msgspec.Struct, gc=False):
    key: str
    text: str


class FinishedRun:
    _open: ClassVar[weakref.WeakSet["FinishedRun"]] = weakref.WeakSet()

    def __init__(self, path: Path, results: Results) -> None:
        self.path, self.results = path, results
        self.kept: dict[str, bytes] = {}  # its files, once this process has replaced them
        self._records: list[Record] | None = None  # where they are not those of its file
        self._open.add(self)

    @classmethod
    def open(cls, path: Path) -> "FinishedRun":
        if stored_job(path) is None:
            inner = ", ".join(sorted(str(file.parent) for file in path.glob(f"[!.]*/{JOB_FILE}")))
            if inner:
                raise InputError(f"{path} holds runs in folders of their own. Give one of {inner}.")
            raise InputError(f"{path} is not a run folder. Give the one that qaeval run printed, or the word latest.")
        if not (path / RESULTS_FILE).exists():
            raise InputError(f"The run in {path} is not finished. Its command resumes it.")
        run = cls(path, with_timed(read_document(path / RESULTS_FILE, Results, fix=_REPAIR)))
        if not lacks_verdicts(run.results):
            return run
        records = list(run.records())
        return run.with_records(with_verdicts(records, run.context_texts(records), run.results))

    def with_records(self, records: list[Record]) -> "FinishedRun":
        """The same run with other verdicts, in memory."""
        run = FinishedRun(self.path, with_scores_of(self.results, records))
        run.kept, run._records = self.kept, records
        return run

    def save(self) -> None:
        """Its verdicts. The results go last, and so are refused beside other records."""
        with atomic_write(self.path / RECORDS_FILE) as file:
            file.write(msgspec.json.Encoder().encode_lines(self.records()))
        write_document(self.path / RESULTS_FILE, self.results)

    @classmethod
    def keep_readable(cls, path: Path) -> None:
        """The runs that a program holds take their records into memory, before a later run replaces them."""
        for run in list(cls._open):
            if not run.kept and run.path.resolve() == path.resolve() and run.is_current():
                files = (path / name for name in (RECORDS_FILE, CONTEXTS_FILE))
                run.kept = {file.name: file.read_bytes() for file in files if file.is_file()}

    @property
    def place(self) -> object:
        """The same for two objects of one run."""
        return id(self.kept) if self.kept else self.path.resolve()

    def is_current(self) -> bool:
        """Another process may have put another run in its folder, whose records must not pass for this one's."""

        def marks(results: Results) -> object:
            return results.fingerprints, [(entry.em, entry.f1) for entry in results.sets.values()]

        try:
            return bool(self.kept) or marks(read_document(self.path / RESULTS_FILE, Results)) == marks(self.results)
        except InputError:
            return False

    def records(self) -> Iterator[Record]:
        """Read to their end, they are exactly the questions that the results count, with the scores that they have."""
        if self._records is not None:
            yield from self._records
            return
        path, sums, right = self.path / RECORDS_FILE, defaultdict[str, float](float), defaultdict[str, float](float)
        ids = {name: set[str]() for name in self.results.sets}
        for record in self._lines(RECORDS_FILE, Record):
            if record.set not in ids or record.id in ids[record.set]:
                raise InputError(f"{path} does not hold each question once: {record.id} is one too many. {_REPAIR}")
            ids[record.set].add(record.id)
            sums[record.set] += record.f1 or 0.0
            right[record.set] += record.correct or 0.0
            yield record
        for name, entry in self.results.sets.items():
            if len(ids[name]) != entry.questions:
                raise InputError(f"{path} does not hold each question of {RESULTS_FILE}. {_REPAIR}")
            for what, total, mean in (("F1", sums[name], entry.f1), ("share correct", right[name], entry.correct)):
                if not math.isclose(total, (mean or 0.0) * entry.scored, rel_tol=1e-9, abs_tol=1e-6):
                    raise InputError(
                        f"The {what} of {name} in {self.path / RESULTS_FILE} is not that of {path.name}. {_REPAIR}"
                    )

    def contexts(self) -> Iterator[Context]:
        return self._lines(CONTEXTS_FILE, Context)

    def context_texts(self, records: Iterable[Record]) -> dict[str, str]:
        """By key. It holds those of all `records`."""
        texts = {context.key: context.text for context in self.contexts()}
        if lacking := len({record.context for record in records} - texts.keys()):
            raise InputError(f"{self.path / CONTEXTS_FILE} lacks {lacking:,} contexts. {_REPAIR}")
        return texts

    def _lines(self, name: str, kind: type[T]) -> Iterator[T]:
        if name not in self.kept and not (self.path / name).is_file():
            raise InputError(f"{self.path / name} is missing. {_REPAIR}")
        with io.BytesIO(self.kept[name]) if name in self.kept else (self.path / name).open("rb") as file:
            yield from read_lines(self.path / name, file, kind)


def read_lines(path: Path, file: IO[bytes], kind: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(kind)
    for number, line in enumerate(file, 1):
        try:
            yield decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is damaged ({error}). {_REPAIR}") from error


def runs_in(path: Path) -> list[FinishedRun]:
    """`path` is a run, or a folder of runs."""
    inside = [] if stored_job(path) else sorted(file.parent for file in path.glob(f"[!.]*/{JOB_FILE}"))
    return [FinishedRun.open(folder) for folder in inside or [path]]
