"""`study.json`: where finished steps left their work.

It informs the estimate alone. What is reused, fingerprints decide.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from ...engine.utils.storage import Document, fingerprint, read_document, write_document
from .outline import ModelSpec, RunSpec

# A step's key spells its options as the first release did, so that its studies are still known to be done. An option
# that has come since counts only where it is set.
_DATA = ("data", "sets", "limit", "sample", "columns")
_ANSWER = ("length", "max_answer_tokens", "overlap", "span_score", "template", "restore_text")
_RUN = ("backend", "device", "precision", "recheck", "batch_size", "out", "fresh", "ray")
_TRAIN: tuple[str, ...] = (
    *_DATA,
    "device",
    "template",
    "out",
    "fresh",
    "backbone",
    "start_from",
    "dev",
    "epochs",
    "lr",
    "batch_size",
)
_TRAIN += ("seed", "keep", "precision", "gradient_checkpointing")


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
    train = model.train and {
        entry.flag: json.loads(json.dumps(getattr(model.train, entry.name), default=str))
        for entry in model.train.declared()
        if entry.name in _TRAIN or (entry.name != "name" and entry.name in model.train.changed())
    }
    return fingerprint(
        action, (model.card.name, model.reader, model.checkpoint, train), _run_text(run) if run else "()"
    )


def _run_text(run: RunSpec) -> str:
    values = vars(run.options) | {"recheck": not run.options.no_recheck}

    def listed(names: Sequence[str], of: Mapping[str, object] = values) -> str:
        return ", ".join(f"{name}={of[name]!r}" for name in names)

    newer = [name for name in run.options.changed() if name not in (*_DATA, *_ANSWER, *_RUN, "no_recheck")]
    request = f"data=DataRequest({listed(_DATA)}), readers=(), checkpoint=None, options=(Options({listed(_ANSWER)}),)"
    chosen = msgspec.structs.asdict(run.runtime)
    if run.runtime.precision == "int16" and not run.options.precision:  # the default was fp32 then
        chosen |= {"precision": "fp32", "recheck": False}
    runtime = listed(("backend", "device", "precision", "recheck"), chosen)
    return f"(RunRequest({request}, {listed([*_RUN, *newer])}), {run.options.evaluation_data!r}, Runtime({runtime}))"
