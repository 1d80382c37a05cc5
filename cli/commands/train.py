"""`qaeval train`."""

import logging
from typing import Annotated, Any

import typer

from ...engine.artifacts.card import CARD_FILE, Card
from ...engine.utils.progress import log
from ...engine.utils.storage import read_document
from ...train.options import TrainOptions
from ...train.reader import train_reader
from ..options import takes
from ..output import show


@takes(TrainOptions)
def train(
    reader: Annotated[
        str | None, typer.Option(metavar="PRESET", help="One of the nine that qaeval readers lists.")
    ] = None,
    **options: Any,
) -> None:
    """Train a reader. The same command resumes a training that was stopped."""
    folder = train_reader(reader, **options)
    if not log.isEnabledFor(logging.INFO):  # the first process speaks for all
        return
    card = read_document(folder / CARD_FILE, Card)
    assert card.training
    record = card.training
    f1 = "" if record.dev_f1 is None else f", dev F1 {record.dev_f1:.2f}"
    show(
        f"{card.name}: {sum(record.sets.values()):,} questions of {', '.join(record.sets)}; kept epoch "
        f"{record.kept_epoch} of {record.epochs}, after {record.updates:,} updates{f1}",
        f"Checkpoint: {folder}",
        f"Next: qaeval export --reader {card.name}",
    )
