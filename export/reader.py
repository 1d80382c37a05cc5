"""Checkpoint in, reader folder out."""

import gc
from pathlib import Path
from typing import get_args

from ..engine.artifacts.card import Card
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, Graphs, Manifest, ReaderFolder
from ..engine.backends.choice import RuntimeOptions, choose_precision
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.types import Precision, Target
from ..engine.utils.errors import InputError
from ..engine.utils.spelling import public
from ..engine.utils.storage import atomic_folder, read_document


@public(RuntimeOptions)
def export_reader(
    checkpoint: str | Path, out: str | Path, *, target: Target = "cpu", precision: Precision | None = None
) -> Path:
    """Export a checkpoint from a folder or the Hub to the reader folder `out`, which is returned.

    The graphs are checked against transformers. On a mismatch `RunError` is raised, and nothing is written.
    """
    if target not in get_args(Target):
        raise InputError(f"--target {target} is unknown. Give {' or '.join(get_args(Target))}.")
    return write_reader(find_checkpoint(checkpoint), Path(out), target, precision).path


def export_precision(asked: Precision | None, card: Card, target: Target) -> Precision:
    if asked == "int16":
        raise InputError(
            "An export holds graphs for stock runtimes, so not --precision int16. Leave it out: run derives int16 "
            "from any export."
        )
    return choose_precision(asked, card, on_gpu=target != "cpu")


def write_reader(checkpoint: Checkpoint, out: Path, target: Target, precision: Precision | None) -> ReaderFolder:
    precision = export_precision(precision, checkpoint.card, target)
    _require_replaceable(out)
    from .write import require_exportable, write_graphs

    require_exportable(checkpoint.card, target, precision)
    from .source import write_source

    with atomic_folder(out) as scratch:
        write_source(checkpoint, scratch)
        gc.collect()  # the PyTorch model goes before the graphs' copy of the weights comes
        write_graphs(scratch, checkpoint.card, target, precision, scratch)
    return ReaderFolder.open(out)


def _require_replaceable(out: Path) -> None:
    """`out` may be new, empty or an earlier export. Nothing else of the user's is ever replaced."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a new or empty folder.")
    if out.samefile(Path.cwd()) or out.resolve().is_mount():
        raise InputError(
            f"--out {out} is the working folder or a mount, which cannot be replaced. Give {out / 'reader'}."
        )
    own = set()
    if (out / MANIFEST_FILE).exists() and (out / GRAPHS_FILE).exists():
        own = {MANIFEST_FILE, GRAPHS_FILE}
        own |= {*read_document(out / MANIFEST_FILE, Manifest).files, *read_document(out / GRAPHS_FILE, Graphs).files}
    if foreign := sorted({entry.name for entry in out.iterdir()} - own):
        raise InputError(f"--out {out} holds {foreign[0]}, which no export wrote. Give a new or empty folder.")
