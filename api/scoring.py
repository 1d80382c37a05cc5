"""`score`: predictions that were made elsewhere, into a run."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..engine.data.fetch import explain
from ..engine.data.request import DataRequest, given_data
from ..engine.data.sets import load_data
from ..engine.runs.predictions import Predictions, score_predictions
from ..engine.runs.results import Scores
from ..engine.utils.options import OutputOptions, as_text, option
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.workspace import Workspace, require_name
from .run import Run


@dataclass(frozen=True)
class ScoreOptions(OutputOptions, DataRequest):
    out: Path | None = option(None, "Keep the scores as a run folder.", "DIR")


@public(ScoreOptions)
def score(predictions: Any, data: Any = None, *, name: str | None = None, **options: Any) -> Run:
    """Score predictions that were made elsewhere, and give the `Run`.

    `predictions` is a file, or a dict from question id to text. `data` and the keywords are as for `qaeval score`.
    `name` is the run's label. Without `out`, the run is kept in the workspace.
    """
    chosen, given = ScoreOptions.parse(options | {"data": given_data(data)}), Predictions.of(predictions)
    if name is not None:
        given = dataclasses.replace(given, name=require_name("name", as_text(name)))
    finished = score_predictions(given, load_data(chosen), chosen)
    if chosen.out:
        Workspace().set_latest_run(chosen.out)
    if missing := finished.results.missing_sets:
        log.warning("%s", explain(missing))
    return Run(finished)


def score_file(predictions: Path, options: ScoreOptions) -> Scores:
    """As the command does it: without --out, nothing is kept."""
    given = Predictions.of(predictions)
    with TemporaryDirectory() as scratch:
        output = OutputOptions(options.out or Path(scratch), options.fresh)
        results = score_predictions(given, load_data(options), output).results
    if options.out:
        Workspace().set_latest_run(options.out)
    return results
