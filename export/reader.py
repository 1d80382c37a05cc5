"""Checkpoint in, reader folder out."""

import dataclasses
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import msgspec

from ..engine.artifacts.card import Card
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, WEIGHTS_FILE, Graphs, Manifest, Parity, ReaderFolder
from ..engine.backends.choice import choose_precision
from ..engine.backends.kernels import require_kernels
from ..engine.families.family import UnsupportedError
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.text.settings import AnswerOptions
from ..engine.types import Precision, Target, quantized
from ..engine.utils.errors import InputError, flag
from ..engine.utils.spelling import public
from ..engine.utils.storage import read_document, write_document
from .support import can_trace, new_folder, require_exportable, require_room, stock_precisions


@public(AnswerOptions)
def export_reader(
    checkpoint: str | Path,
    out: str | Path,
    *,
    target: Target = "cpu",
    precision: Precision | None = None,
    slim: bool = False,
    **options: Any,
) -> Path:
    """Export a checkpoint from a folder or the Hub to the reader folder `out`, which is returned.

    The graphs are checked against transformers. On a mismatch `RunError` is raised, and nothing is written. With
    `slim`, the folder holds only what this target and precision need, and no checkpoint. The other keywords are
    options of `qaeval run`, such as `length` and `no_answer_threshold`, and become the reader's defaults.
    """
    if target not in get_args(Target):
        raise InputError(f"{flag('target', target)} is unknown. Give {' or '.join(get_args(Target))}.")
    defaults = AnswerOptions.parse(options)
    return write_reader(with_defaults(find_checkpoint(checkpoint), defaults), Path(out), target, precision, slim).path


def with_defaults(checkpoint: Checkpoint, options: AnswerOptions) -> Checkpoint:
    """Its reader then answers with these options wherever it is given no others."""
    names, card = {entry.name for entry in AnswerOptions.declared()}, checkpoint.card
    if not (given := {name: value for name, value in options.changed().items() if name in names}):
        return checkpoint
    card = msgspec.structs.replace(card, defaults=(card.defaults or {}) | given)
    kind_of(card).resolve(AnswerOptions(), card)  # refuses what this reader could not run with
    return dataclasses.replace(checkpoint, card=card)


def export_precision(asked: Precision | None, card: Card, target: Target) -> Precision:
    if asked == "int16":
        raise InputError(
            f"An export holds graphs for stock runtimes, so not {flag('precision', 'int16')}. Leave it out: run "
            f"derives int16 from any export. To ship int16, add {flag('slim')}."
        )
    return choose_precision(asked, card, on_gpu=target != "cpu")


def write_reader(
    checkpoint: Checkpoint,
    out: Path,
    target: Target,
    precision: Precision | None,
    slim: bool = False,
    needs_graphs: bool = True,
) -> ReaderFolder:
    """Without `needs_graphs` it holds none, since a run derives its own. Only a traced graph is still written."""
    card, staged = checkpoint.card, slim and target == "cpu" and quantized(precision)
    precision = precision if staged and precision else export_precision(precision, card, target)
    _require_replaceable(out, checkpoint)
    if needs_graphs:
        require_exportable(card, target, precision)
    if staged:
        require_kernels(precision)
    from ..engine.backends.pytorch.blueprint import blueprint_of
    from .source import write_source
    from .write import describe_graphs, slim_stages, write_graphs, write_slim_stages

    blueprint, has_graphs = blueprint_of(checkpoint, kind_of(card).module_class()), needs_graphs or can_trace(card)
    precisions = slim_stages(precision) if staged else stock_precisions(precision) * has_graphs
    require_room(card, blueprint.parameters, precisions, out, blueprint.parameters * blueprint.stored_dtype.itemsize)
    with new_folder(out) as scratch:
        write_source(checkpoint, blueprint, scratch)
        describe_graphs(scratch, target, precision, Parity(0, 0.0, 0.0))
        if staged:
            write_slim_stages(scratch, card, precision)
        elif has_graphs:
            with suppress(*() if needs_graphs else (UnsupportedError,)):
                write_graphs(scratch, card, target, precision, scratch)
        if slim:
            _drop_weights(scratch)
    return ReaderFolder.open(out)


def _drop_weights(folder: Path) -> None:
    manifest = read_document(folder / MANIFEST_FILE, Manifest)
    del manifest.files[WEIGHTS_FILE]
    (folder / WEIGHTS_FILE).unlink()
    write_document(folder / MANIFEST_FILE, manifest)


def _require_replaceable(out: Path, checkpoint: Checkpoint) -> None:
    """`out` may be new, empty or an earlier export. Nothing else of the user's is ever replaced."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{flag('out', out)} is a file. Give a new or empty folder.")
    if any(folder.resolve().is_relative_to(out.resolve()) for folder in checkpoint.folders):
        raise InputError(f"{flag('out', out)} holds the checkpoint that is to be exported. Give another folder.")
    if out.samefile(Path.cwd()) or out.resolve().is_mount():
        raise InputError(
            f"{flag('out', out)} is the working folder or a mount, which cannot be replaced. Give {out / 'reader'}."
        )
    own = set()
    if (out / MANIFEST_FILE).exists() and (out / GRAPHS_FILE).exists():
        own = {MANIFEST_FILE, GRAPHS_FILE}
        own |= {*read_document(out / MANIFEST_FILE, Manifest).files, *read_document(out / GRAPHS_FILE, Graphs).files}
    stages = {name.partition("/")[0] for name in own if "/" in name}
    entries = [*out.iterdir(), *(entry for name in stages for entry in out.glob(f"{name}/*"))]
    if foreign := sorted({entry.relative_to(out).as_posix() for entry in entries} - own - stages):
        raise InputError(f"{flag('out', out)} holds {foreign[0]}, which no export wrote. Give a new or empty folder.")
