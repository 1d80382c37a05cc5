"""`qaeval score`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...api.scoring import ScoreOptions, score_command
from ...engine.analysis.summary import summary_blocks
from ...engine.data.fetch import require_all
from ..options import Json, takes
from ..output import show, show_json


@takes(ScoreOptions)
def score(
    predictions: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A JSON object from question id to text, or a table with those two columns."),
    ],
    json: Json = False,
    **options: Any,
) -> None:
    """Score predictions that were made elsewhere, with the official EM and F1."""
    scores = score_command(predictions, options)
    show_json(scores) if json else show(*summary_blocks(scores))
    require_all(scores.missing_sets)
