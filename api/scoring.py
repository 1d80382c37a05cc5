"""`score`: predictions that were made elsewhere, into a run."""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..engine.data.predictions import NoAnswerScores, Predictions
from ..engine.data.request import DataRequest, given_data
from ..engine.data.sets import load_data
from ..engine.runs.finished import FinishedRun
from ..engine.runs.predictions import score_predictions
from ..engine.runs.results import Scores
from ..engine.text.settings import check_threshold, threshold_option
from ..engine.utils.errors import InputError
from ..engine.utils.options import OutputOptions, as_text, option
from ..engine.utils.spelling import public
from ..engine.utils.workspace import Attempt, Workspace, require_name
from .run import Run, conclude


@dataclass(frozen=True)
class ScoreOptions(OutputOptions, DataRequest):
    out: Path | None = option(None, "Keep the scores as a run folder.", "DIR")
    no_answer_scores: Any = option(
        None,
        "Each prediction's no-answer score, by id, such as SQuAD 2.0's null odds.",
        "FILE",
        parse=lambda given: given,
    )
    no_answer_threshold: float | None = threshold_option("none")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_threshold(self.no_answer_threshold)
        if self.no_answer_threshold is not None and self.no_answer_scores is None:
            raise InputError("--no-answer-threshold needs scores to hold against it. Give --no-answer-scores FILE.")


@public(ScoreOptions)
def score(predictions: Any, data: Any = None, *, name: str | None = None, **options: Any) -> Run:
    """Score predictions that were made elsewhere, and give the `Run`.

    `predictions` is a file, or a dict from question id to text. `data` and the keywords are as for `qaeval score`.
    `name` is the run's label. Without `out`, the run is kept in the workspace.
    """
    with _attempt(options) as attempt:
        chosen, given = ScoreOptions.parse(options | {"data": given_data(data)}), Predictions.of(predictions)
        if name is not None:
            given = dataclasses.replace(given, name=require_name("name", as_text(name)))
        finished = _score(given, chosen, chosen)
        conclude(attempt, finished)
    return Run(finished)


def score_command(predictions: Path, options: Mapping[str, Any]) -> Scores:
    """`qaeval score`, which keeps nothing without --out."""
    with _attempt(options) as attempt, TemporaryDirectory() as scratch:
        chosen, given = ScoreOptions.parse(options), Predictions.of(predictions)
        finished = _score(given, chosen, OutputOptions(chosen.out or Path(scratch), chosen.fresh))
        conclude(attempt, finished, warn=False)
    return finished.results


def _score(given: Predictions, chosen: ScoreOptions, output: OutputOptions) -> FinishedRun:
    scores = None if chosen.no_answer_scores is None else NoAnswerScores.of(chosen.no_answer_scores)
    return score_predictions(given, load_data(chosen), output, scores, chosen.no_answer_threshold)


def _attempt(options: Mapping[str, Any]) -> AbstractContextManager[Attempt]:
    return Workspace().attempt("score") if options.get("out") else nullcontext(Attempt())
