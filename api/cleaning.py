"""The workflow of `clean`: what the workspace holds that can be made again."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..engine.answering.store import STORE_FILE
from ..engine.artifacts.folder import ReaderFolder
from ..engine.data.catalog import OFFICIAL_FILES
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.utils.errors import InputError
from ..engine.utils.storage import cache_lock, scratch_target
from ..engine.utils.workspace import Workspace


class Leftover(NamedTuple):
    what: str
    path: Path

    @property
    def bytes(self) -> int:
        return sum(file.lstat().st_size for file in (self.path, *self.path.rglob("*")) if not file.is_dir())


_CACHES = {"graphs": "derived graphs", "plans": "TensorRT plans", "features": "tokenized training data"}


def find_leftovers(workspace: Workspace) -> Iterator[Leftover]:
    """Never a run, a training, a current reader, or an export that holds the last copy of its weights."""
    current = {path.resolve() for path in workspace.readers().values()}
    folders = {workspace.exports: "export"} | {workspace.cache / name: what for name, what in _CACHES.items()}
    for folder, what in folders.items():
        for path in sorted(folder.glob("*")):
            if scratch_target(path):
                yield Leftover(f"half-made {what}", path)
            elif path.name.startswith(".") or path.is_symlink():
                continue
            elif what != "export" or (path.resolve() not in current and _can_export_again(workspace, path)):
                yield Leftover(what, path)
    for path in (workspace.answers, *sorted(workspace.home.glob(f"{workspace.answers.name}-damaged-*"))):
        if (path / STORE_FILE).exists():
            yield Leftover("stored answers" if path == workspace.answers else "damaged answers", path)
    downloads = (workspace.downloads / file.relative_path for file in OFFICIAL_FILES)
    yield from (Leftover("official download", path) for path in downloads if path.is_file())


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
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
