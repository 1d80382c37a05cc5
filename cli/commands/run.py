"""`qaeval run`."""

from typing import Annotated, Any

import typer

from ...api.evaluation import EvaluateOptions, run_command
from ...api.run import Run
from ...engine.data.fetch import require_all
from ...engine.utils.progress import log
from ..options import Json, takes
from ..output import show_json


@takes(EvaluateOptions)
def run(
    reader: Annotated[
        list[str] | None,
        typer.Option(
            metavar="READER",
            help="A workspace name, a folder, a Hub id or MODEL@URL. Repeat for several. Default: every exported one.",
        ),
    ] = None,
    checkpoint: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID_OR_DIR", help="A model or a LoRA adapter, on the Hub or in a folder. Repeat for several."
        ),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Evaluate readers: share correct, EM, F1, speed and latency for each set."""
    results: list[dict[str, Any]] = []

    def show_run(finished: Run) -> None:
        results.append(finished.results)
        log.info("Run folder: %s", finished.path) if json else print(f"\n{finished}")

    run_command(reader or (), checkpoint or (), options, show_run)
    if json:
        show_json(results[0] if len(results) == 1 else results)
    require_all(results[0]["missing_sets"])
