"""The workspace through which the commands chain: `./.qaeval`, or `QAEVAL_HOME`."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .errors import InputError, RunError, flag, message_parts, message_text
from .progress import log
from .storage import Document, read_document, safe_name, write_document


class Pointer(Document, frozen=True, kw_only=True):
    """Names a folder, relative to the workspace where it lies inside."""

    folder: str
    time: float  # in seconds since 1970
    failure: str | None = None  # of the latest run, which then names no folder
    others: tuple[str, ...] = ()  # the earlier runs of the latest command


@dataclass
class Attempt:
    """How a command that makes runs has ended: with its last run, or with a reason why `latest` must be refused."""

    folder: Path | None = None
    others: Sequence[Path] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Workspace:
    """An export never changes once it is written. `readers/<name>.json` only points at the current one."""

    home: Path = field(default_factory=lambda: Path(os.environ.get("QAEVAL_HOME") or ".qaeval").expanduser())

    @property
    def downloads(self) -> Path:
        return self.home / "data"

    @property
    def exports(self) -> Path:
        return self.home / "exports"

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def answers(self) -> Path:
        return self.home / "answers"

    @property
    def runs(self) -> Path:
        return self.home / "runs"

    @property
    def trainings(self) -> Path:
        return self.home / "trainings"

    @property
    def studies(self) -> Path:
        return self.home / "studies"

    def readers(self) -> dict[str, Path]:
        """The readers that `export` put here, by name."""
        return {name: self.home / pointer.folder for name, pointer in self._pointers("readers").items()}

    def trained(self) -> dict[str, Path]:
        """The checkpoint of the latest finished training of each name."""
        return {name: self.home / pointer.folder for name, pointer in self._pointers("trained").items()}

    def trained_since_export(self, name: str) -> bool:
        trained, exported = (self._pointers(group).get(name) for group in ("trained", "readers"))
        return trained is not None and (exported is None or trained.time > exported.time)

    def set_reader(self, name: str, folder: Path, began: float) -> None:
        """`began` is when the export did, so that a training which finished meanwhile counts as newer."""
        self._point(self.home / "readers" / f"{safe_name(name)}.json", folder, began)

    def set_trained(self, name: str, folder: Path) -> None:
        for other, held in self.trained().items():
            if other != name and held.resolve() == folder.resolve():  # --fresh has replaced that reader
                (self.home / "trained" / f"{other}.json").unlink()
        self._point(self.home / "trained" / f"{safe_name(name)}.json", folder, time.time())

    def set_origin(self, export: Path, checkpoint: Path) -> None:
        self._point(self.home / "origins" / f"{export.name}.json", checkpoint, time.time())

    def origin_of(self, export: Path) -> Path | None:
        """The folder that an export in the workspace was made from."""
        pointer = self.home / "origins" / f"{export.name}.json"
        return self.home / read_document(pointer, Pointer).folder if pointer.exists() else None

    @contextmanager
    def attempt(self, command: str) -> Iterator[Attempt]:
        """From its start until it has succeeded, `latest` is refused, so that no earlier run can pass for this one."""
        self.refuse_latest(f"{command} has not finished")
        attempt = Attempt()
        try:
            yield attempt
        except Exception as error:
            with suppress(OSError, RunError):  # on a full disk, it stays refused without the reason
                self.refuse_latest(f"{command} failed: {error}")
            raise
        if attempt.folder and not attempt.failure:
            self._point(self._latest, attempt.folder, time.time(), attempt.others)
        else:
            self.refuse_latest(f"{command} failed: {attempt.failure}")

    def refuse_latest(self, reason: str) -> None:
        if self.home.is_dir():  # else there is no earlier run either
            self._latest.unlink(missing_ok=True)
            write_document(
                self._latest, Pointer(folder="", time=time.time(), failure=message_text(message_parts(reason)))
            )

    def run_folder(self, name: str) -> Path:
        """The path `name`, or for `latest` the newest run."""
        folder = self.latest_runs()[-1] if name == "latest" else Path(name).expanduser()
        if name == "latest":
            log.info("latest is the run in %s.", folder)
        return folder

    def latest_runs(self) -> list[Path]:
        """All that the last command made."""
        if not self._latest.exists():
            raise InputError(f"The workspace {self.home} holds no run, so there is no latest. Run qaeval run first.")
        pointer = read_document(self._latest, Pointer)
        if pointer.failure:
            raise InputError(
                f"There is no latest run, since the last {pointer.failure.rstrip('.')}. Repeat it, or give "
                "an earlier run's folder."
            )
        return [self.home / folder for folder in (*pointer.others, pointer.folder)]

    @property
    def _latest(self) -> Path:
        return self.runs / "latest.json"

    def _pointers(self, group: str) -> dict[str, Pointer]:
        return {
            path.stem: read_document(path, Pointer, fix="Delete it, and repeat the export or training of that name.")
            for path in sorted((self.home / group).glob("*.json"))
        }

    def _point(self, pointer: Path, folder: Path, when: float, others: Sequence[Path] = ()) -> None:
        home, paths = self.home.resolve(), (path.resolve() for path in (folder, *others))
        first, *rest = (str(path.relative_to(home) if path.is_relative_to(home) else path) for path in paths)
        write_document(pointer, Pointer(folder=first, time=when, others=tuple(rest)))


def require_name(option: str, name: str) -> str:
    if safe_name(name) != name:
        raise InputError(f"{flag(option, repr(name))} is not a name. Use letters, digits, '.', '_' and '-'.")
    return name
