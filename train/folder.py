"""The training folder: its job, its metrics, the checkpoints to resume from, and at the end the kept checkpoint."""

import csv
import io
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from ..engine.utils.errors import InputError
from ..engine.utils.storage import Document, atomic_folder, atomic_write, read_document, write_document

JOB_FILE = "training.json"
METRICS_FILE = "metrics.csv"
POSITION_FILE = "position.json"
METRICS = ("update", "epoch", "loss", "lr", "gradient_norm", "seconds", "dev_f1")

_UNFINISHED = "unfinished"


class TrainingJob(Document, frozen=True, kw_only=True):
    fingerprints: dict[str, str]
    finished: bool = False


class Position(Document, frozen=True, kw_only=True):
    """How far a training has come."""

    updates: int = 0
    seconds: float = 0.0  # spent on updates
    best_updates: int | None = None
    best_f1: float | None = None


class TrainingFolder:
    """Only the main process writes. An earlier training's checkpoint stays whole until this one finishes."""

    def __init__(self, path: Path, fingerprints: dict[str, str]) -> None:
        self.path, self._job = path, TrainingJob(fingerprints=fingerprints)
        self._unfinished = path / _UNFINISHED

    def begin(self, fresh: bool) -> None:
        """Refuse a folder that holds anything else, or empty it of an earlier job."""
        stored = read_document(self.path / JOB_FILE, TrainingJob) if (self.path / JOB_FILE).exists() else None
        if stored is None:
            if foreign := sorted(entry.name for entry in self.path.iterdir() if not entry.name.startswith(".")):
                raise InputError(f"--out {self.path} holds {foreign[0]}, which no training wrote. Give a new folder.")
        elif not fresh:
            changed = [key for key, value in self._job.fingerprints.items() if stored.fingerprints.get(key) != value]
            if changed:
                raise InputError(
                    f"{self.path} holds another training, which differs in {', '.join(changed)}. Give another --out, "
                    "or --fresh to replace it."
                )
            if not stored.finished:
                return
        if self._unfinished.exists():
            shutil.rmtree(self._unfinished)
        if fresh or stored is None:
            write_document(self.path / JOB_FILE, self._job)

    @property
    def finished(self) -> bool:
        return read_document(self.path / JOB_FILE, TrainingJob).finished

    def last_saved(self) -> Path | None:
        return max(self._unfinished.glob("update-*"), default=None)

    def saved_at(self, updates: int) -> Path:
        return self._unfinished / f"update-{updates:09d}"

    def saving(self, updates: int) -> AbstractContextManager[Path]:
        return atomic_folder(self.saved_at(updates))

    def prune(self, position: Position) -> None:
        """Keep the newest checkpoint and the best one."""
        kept = {self.saved_at(updates) for updates in (position.updates, position.best_updates) if updates}
        for entry in set(self._unfinished.iterdir()) - kept:
            shutil.rmtree(entry)

    def rewind_metrics(self, updates: int) -> None:
        """Drop the rows of updates that were lost, and will be made again."""
        path = self.path / METRICS_FILE
        rows = path.read_text().splitlines(keepends=True)[1 : 1 + updates] if path.exists() else []
        with atomic_write(path) as file:
            file.write((",".join(METRICS) + "\n" + "".join(rows)).encode())

    def log(self, *row: float | None) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(f"{v:.6g}" if isinstance(v, float) else v for v in row)
        with (self.path / METRICS_FILE).open("a") as file:
            file.write(line.getvalue())

    def finish(self, files: Iterator[Path]) -> None:
        for file in files:
            with file.open("rb") as source, atomic_write(self.path / file.name) as copy:
                shutil.copyfileobj(source, copy)
        write_document(self.path / JOB_FILE, TrainingJob(fingerprints=self._job.fingerprints, finished=True))
        shutil.rmtree(self._unfinished)
