"""`qaeval score`."""

from typing import Annotated, Any

import typer

from ...api.scoring import ScoreOptions, score_answers
from ...engine.data.fetch import require_all
from ..options import Json, takes
from ..output import show_json


@takes(ScoreOptions)
def score(
    predictions: Annotated[
        str | None,
        typer.Option(
            metavar="FILE_OR_RUN",
            help="A JSON object from question id to text, a table with those two columns, or a run to score again. "
            "Default: the data's own prediction column.",
        ),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Score answers that are already there, with no reader."""
    run = score_answers(predictions, None, options, warn=False)
    show_json(run.results) if json else print(run)
    require_all(run.results["missing_sets"])
