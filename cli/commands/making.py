"""`train` and `export`."""

import logging
from typing import Annotated

from typer import Option

from ...engine.artifacts import presets
from ...engine.types import FloatPrecision, Target
from ...engine.utils.progress import log
from ...engine.utils.workspace import Workspace
from ...train import train_reader
from ...train.recipe import Keep
from .. import exporting, tables
from .. import options as opt


def train(
    reader: Annotated[str | None, Option(metavar="PRESET", help="One of the nine that qaeval readers lists.")] = None,
    backbone: opt.Backbone = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="CHECKPOINT", help="Continue from a checkpoint, or a trained reader.")
    ] = None,
    name: Annotated[str | None, Option(help="The trained reader's name. Default: the preset's.")] = None,
    data: opt.DataPaths = None,
    sets: opt.Sets = None,
    limit: opt.Limit = None,
    sample: opt.Sample = None,
    columns: opt.Columns = None,
    dev: Annotated[list[str] | None, Option(metavar="PATH", help="Data for an F1 after each epoch.")] = None,
    epochs: Annotated[int, Option(metavar="N", help="Passes over the data.")] = presets.EPOCHS,
    lr: Annotated[float, Option(metavar="X", help="The peak learning rate.")] = presets.LEARNING_RATE,
    batch_size: Annotated[
        int, Option(metavar="N", help="Inputs in one update, over all devices. It needs no more memory when larger.")
    ] = presets.BATCH_SIZE,
    seed: Annotated[int, Option(metavar="N", help="Fixes the new head, the order and dropout.")] = presets.SEED,
    template: opt.TemplateText = None,
    keep: Annotated[Keep, Option(help="The epoch with the best dev F1, or the last.")] = "best",
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="Default: the GPU, where there is one.")] = None,
    precision: Annotated[FloatPrecision | None, Option(help="Default: mixed, where the hardware has it.")] = None,
    gradient_checkpointing: Annotated[
        bool, Option("--gradient-checkpointing", help="Recompute activations. Default: only where memory is short.")
    ] = False,
    out: opt.Out = None,
    fresh: opt.Fresh = False,
) -> None:
    """Train a reader. The same command resumes a training that was stopped."""
    folder = train_reader(
        reader,
        backbone=backbone,
        start_from=start_from,
        name=name,
        data=data or (),
        sets=opt.split_sets(sets),
        limit=limit,
        sample=sample,
        columns=columns,
        dev=dev or (),
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        seed=seed,
        template=template,
        keep=keep,
        device=device,
        precision=precision,
        gradient_checkpointing=gradient_checkpointing,
        out=out,
        fresh=fresh,
    )
    if log.isEnabledFor(logging.INFO):
        tables.print_training(folder)


def export(
    reader: Annotated[
        str | None, Option(metavar="NAME", help="A preset or a trained reader; with --checkpoint, the name to give it.")
    ] = None,
    backbone: opt.Backbone = None,
    checkpoint: opt.CheckpointName = None,
    target: Annotated[
        Target, Option(help="What will run the graphs. run derives the others when it needs them.")
    ] = "cpu",
    precision: opt.PrecisionName = None,
    out: opt.Out = None,
) -> None:
    """Export a reader to ONNX, and check it against transformers."""
    workspace = Workspace()
    chosen = exporting.choose_checkpoint(workspace, reader, backbone, checkpoint)
    tables.print_export(exporting.export(workspace, chosen, target, precision, out))
