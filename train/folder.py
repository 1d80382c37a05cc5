"""The training folder: its job, its metrics, the checkpoints to resume from, and at the end the kept checkpoint."""

import csv
import io
import re
import shutil
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from ..engine.artifacts.card import CARD_FILE
from ..engine.artifacts.checkpoint import ADAPTER_CONFIG_FILE
from ..engine.artifacts.folder import CONFIG_FILE, WEIGHTS_FILE
from ..engine.utils.errors import InputError, flag
from ..engine.utils.progress import log
from ..engine.utils.storage import (
    Document,
    atomic_folder,
    atomic_write,
    damaged_file,
    folder_hashes,
    read_document,
    write_document,
)

JOB_FILE = "training.json"
METRICS_FILE = "metrics.csv"
POSITION_FILE = "position.json"
METRICS = ("update", "epoch", "loss", "lr", "gradient_norm", "seconds", "dev_f1")

_MODEL_FILES, _ADAPTER_FILES = (WEIGHTS_FILE, CONFIG_FILE), ("adapter_model.safetensors", ADAPTER_CONFIG_FILE)
_UNFINISHED = "unfinished"
_START_OVER = f"Restore it, or train again in a new folder, with {flag('out', 'DIR')}."


class TrainingJob(Document, frozen=True, kw_only=True):
    fingerprints: dict[str, str]
    finished: bool = False
    files: dict[str, str] = msgspec.field(default_factory=dict)  # the kept checkpoint's checksums


class Position(Document, frozen=True, kw_only=True):
    """How far a training has come."""

    updates: int = 0
    seconds: float = 0.0  # spent on updates
    best_updates: int | None = None
    best_f1: float | None = None
    files: dict[str, str] = msgspec.field(default_factory=dict)  # the checksums of the checkpoint that this is in


class TrainingFolder:
    """Only the main process writes. An earlier training's checkpoint stays whole until this one finishes."""

    def __init__(self, path: Path, fingerprints: dict[str, str]) -> None:
        self.path, self._job = path, TrainingJob(fingerprints=fingerprints)
        self._unfinished = path / _UNFINISHED

    def begin(self, fresh: bool) -> None:
        """Refuse a folder that holds anything else, or empty it of an earlier job."""
        known = (self.path / JOB_FILE).exists()
        stored = read_document(self.path / JOB_FILE, TrainingJob, fix=_START_OVER) if known and not fresh else None
        if not known:
            if foreign := sorted(entry.name for entry in self.path.iterdir() if not entry.name.startswith(".")):
                raise InputError(
                    f"{flag('out', self.path)} holds {foreign[0]} and no {JOB_FILE}, so no training wrote it. Give a "
                    "new folder."
                )
        elif stored:
            changed = [key for key, value in self._job.fingerprints.items() if stored.fingerprints.get(key) != value]
            if changed:
                raise InputError(
                    f"{self.path} holds another training, which differs in {', '.join(changed)}. Give another "
                    f"{flag('out')}."
                )
            if not stored.finished:
                return
            _require_whole(self.path, stored.files)
        if self._unfinished.exists():
            shutil.rmtree(self._unfinished)
        if stored is None:
            write_document(self.path / JOB_FILE, self._job)

    @property
    def finished(self) -> bool:
        return read_document(self.path / JOB_FILE, TrainingJob).finished

    def last_saved(self) -> Path | None:
        return max(self._unfinished.glob("update-*"), default=None)

    def position_in(self, checkpoint: Path) -> Position:
        """Of one of its unfinished checkpoints, which must be whole."""
        position = read_document(checkpoint / POSITION_FILE, Position, fix=_START_OVER)
        _require_whole(checkpoint, position.files)
        return position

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
        rows = path.read_text(errors="replace").splitlines(keepends=True)[1:] if path.exists() else []
        rows = [row for row in rows if row.endswith("\n") and 0 < _update_of(row) <= updates]
        if len(rows) < updates:
            log.warning("%s has lost %d of its rows. The training itself is whole.", path, updates - len(rows))
        with atomic_write(path) as file:
            file.write((",".join(METRICS) + "\n" + "".join(rows)).encode())

    def log(self, *row: float | None) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(f"{v:.6g}" if isinstance(v, float) else v for v in row)
        with (self.path / METRICS_FILE).open("a") as file:
            file.write(line.getvalue())

    def finish(self, kept: Path, leaving_out: Collection[str]) -> None:
        self.position_in(kept)
        files = {name: digest for name, digest in folder_hashes(kept).items() if name not in leaving_out}
        for name in set(_MODEL_FILES + _ADAPTER_FILES) - set(files):  # of a training that --fresh has replaced
            (self.path / name).unlink(missing_ok=True)
        for name in files:
            with (kept / name).open("rb") as source, atomic_write(self.path / name) as copy:
                shutil.copyfileobj(source, copy)
        write_document(
            self.path / JOB_FILE, TrainingJob(fingerprints=self._job.fingerprints, finished=True, files=files)
        )
        shutil.rmtree(self._unfinished)


def _update_of(row: str) -> int:
    return int(match[0]) if (match := re.match(r"[0-9]{1,9}(?=,)", row)) else 0


def _require_whole(checkpoint: Path, hashes: dict[str, str]) -> None:
    """The first release kept no checksums, so of its checkpoints only a missing file is noticed here."""
    needed = *(_ADAPTER_FILES if ADAPTER_CONFIG_FILE in hashes else _MODEL_FILES), CARD_FILE
    lacking = (f"{name} is missing" for name in needed if not (checkpoint / name).exists())
    if fault := damaged_file(checkpoint, hashes) or next(lacking, None):
        raise InputError(f"The checkpoint in {checkpoint} is damaged: {fault}. {_START_OVER}")
