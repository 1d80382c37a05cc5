"""The workspace through which the commands chain: `./.qaeval`, or `QAEVAL_HOME`."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from .errors import InputError
from .storage import Document, read_document, safe_name, write_document


class Pointer(Document, frozen=True, kw_only=True):
    """Names a folder, relative to the workspace where it lies inside."""

    folder: str
    time: float  # in seconds since 1970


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

    def set_latest_run(self, folder: Path) -> None:
        self._point(self.runs / "latest.json", folder, time.time())

    def run_folder(self, name: str) -> Path:
        """The path `name`, or for `latest` the newest run."""
        if name != "latest":
            return Path(name).expanduser()
        if not (pointer := self.runs / "latest.json").exists():
            raise InputError(f"The workspace {self.home} holds no run, so there is no latest. Run qaeval run first.")
        return self.home / read_document(pointer, Pointer).folder

    def _pointers(self, group: str) -> dict[str, Pointer]:
        return {path.stem: read_document(path, Pointer) for path in sorted((self.home / group).glob("*.json"))}

    def _point(self, pointer: Path, folder: Path, when: float) -> None:
        folder, home = folder.resolve(), self.home.resolve()
        stored = folder.relative_to(home) if folder.is_relative_to(home) else folder
        write_document(pointer, Pointer(folder=str(stored), time=when))


def require_name(option: str, name: str) -> str:
    if safe_name(name) != name:
        raise InputError(f"{option} '{name}' is not a name. Use letters, digits, '.', '_' and '-'.")
    return name
