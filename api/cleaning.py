"""The workflow of `clean`: what the workspace holds that qaeval wrote, and can make again."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..engine.answering.store import STORE_FILE
from ..engine.artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, ReaderFolder
from ..engine.data.catalog import OFFICIAL_FILES, is_official
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.utils.errors import InputError
from ..engine.utils.storage import Document, cache_lock, read_document, scratch_target
from ..engine.utils.workspace import Workspace

_CACHES = {"graphs": "derived graphs", "plans": "TensorRT plans", "features": "tokenized training data"}
_ENTRY = re.compile(r"(?:.*-)?[0-9a-f]{16}(?:-[\w-]+|\.plan|\.timings)?")  # each has a fingerprint in its name
_LISTINGS = (MANIFEST_FILE, GRAPHS_FILE, "summary.json")


class _Listing(Document, frozen=True, kw_only=True):
    files: dict[str, str] = msgspec.field(default_factory=dict)


class Leftover(NamedTuple):
    what: str
    path: Path
    only: tuple[Path, ...] = ()  # of a folder that is not removed whole, the files that are

    @property
    def bytes(self) -> int:
        return sum(
            file.lstat().st_size for file in self.only or (self.path, *self.path.rglob("*")) if not file.is_dir()
        )


def find_leftovers(workspace: Workspace) -> Iterator[Leftover]:
    """Never a run, a training, a current reader, the last copy of some weights, or what holds a file of the user's."""
    current = {path.resolve() for path in workspace.readers().values()}
    folders = {workspace.exports: "export"} | {workspace.cache / name: what for name, what in _CACHES.items()}
    for folder, what in folders.items():
        for path in sorted(folder.glob("*")):
            if scratch_target(path):
                yield Leftover(f"half-made {what}", path)
            elif path.is_symlink() or not _ENTRY.fullmatch(path.name):
                continue
            elif _is_all_ours(path) and (
                what != "export" or (path.resolve() not in current and _can_export_again(workspace, path))
            ):
                yield Leftover(what, path)
    for path in (workspace.answers, *sorted(workspace.home.glob(f"{workspace.answers.name}-damaged-*"))):
        if files := tuple(file for end in ("", "-wal", "-shm") if (file := path / (STORE_FILE + end)).is_file()):
            yield Leftover("stored answers" if path == workspace.answers else "damaged answers", path, files)
    for known in OFFICIAL_FILES:
        if (path := workspace.downloads / known.relative_path).is_file() and is_official(known.set, known.split, path):
            yield Leftover("official download", path)


def _is_all_ours(entry: Path) -> bool:
    """An entry's own documents list its files."""
    if not entry.is_dir():
        return entry.suffix in (".plan", ".timings")
    try:
        listed = [name for name in _LISTINGS if (entry / name).exists()]
        own = {file for name in listed for file in (name, *read_document(entry / name, _Listing).files)}
    except InputError:
        return False
    return bool(own) and all(
        file.relative_to(entry).as_posix() in own for file in entry.rglob("*") if not file.is_dir()
    )


def _can_export_again(workspace: Workspace, export: Path) -> bool:
    origin = workspace.origin_of(export)
    try:
        folder = ReaderFolder.open(export)
        if origin is None or not origin.exists() or origin.resolve().parent == workspace.exports.resolve():
            return False
        return (
            folder.card.untrained or find_checkpoint(origin, folder.card.name).fingerprint == folder.manifest.checkpoint
        )
    except InputError:
        return False


def remove(leftover: Leftover) -> None:
    """Waits for a process that is making it."""
    path = leftover.path
    with cache_lock(scratch_target(path) or path):
        if leftover.only:
            for file in leftover.only:
                file.unlink(missing_ok=True)
            with suppress(OSError):  # it holds something else too
                path.rmdir()
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
