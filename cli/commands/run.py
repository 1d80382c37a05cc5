"""`qaeval run`."""

from typing import Annotated, Any

import typer

from ...api.evaluation import command_readers, run_readers
from ...api.planning import RunOptions
from ...engine.data.fetch import require_all
from ...engine.utils.progress import log
from ..options import Json, takes
from ..output import show_json


@takes(RunOptions)
def run(
    reader: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_DIR", help="Repeat for several. Default: every exported reader."),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="ID_OR_DIR", help="A transformers checkpoint, on the Hub or in a folder.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Evaluate readers: EM, F1, speed and latency for each set."""
    lengths, results = RunOptions.for_each_length(options), []
    for finished in run_readers(command_readers(reader or (), checkpoint), lengths):
        results.append(finished.results)
        if json:
            log.info("Run folder: %s", finished.path)
        else:
            print(f"\n{finished}")
    if json:
        show_json(results[0] if len(results) == 1 else results)
    require_all(results[0]["missing_sets"])
