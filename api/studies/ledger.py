"""`study.json`: where finished steps left their work.

It informs the estimate alone. What is reused, fingerprints decide.
"""

from pathlib import Path

import msgspec

from ...engine.utils.storage import Document, fingerprint, read_document, write_document
from .outline import ModelSpec, RunSpec


class _Stored(Document, frozen=True, kw_only=True):
    folders: dict[str, str] = msgspec.field(default_factory=dict)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "study.json"
        self._stored = (
            read_document(self._file, _Stored, fix="Delete it: the work that it lists is kept.")
            if self._file.exists()
            else _Stored()
        )

    def has(self, key: str) -> bool:
        return key in self._stored.folders and Path(self._stored.folders[key]).exists()

    def add(self, key: str, folder: Path) -> None:
        self._stored.folders[key] = str(folder.resolve())
        write_document(self._file, self._stored)


def step_key(action: str, model: ModelSpec, run: RunSpec | None = None) -> str:
    ran = run and (run.options.changed(), run.options.evaluation_data, run.runtime)
    trained = model.train and model.train.changed()
    return fingerprint(action, model.card.name, model.reader, model.checkpoint, repr(trained), repr(ran))
