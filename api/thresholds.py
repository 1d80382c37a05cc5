"""`threshold`: where a reader should abstain."""

from dataclasses import dataclass
from typing import Any

from ..engine.analysis.threshold import Threshold, ThresholdOptions, choose_threshold
from ..engine.runs.judged import unstopped
from ..engine.utils.spelling import public
from .judging import VerdictOptions, judged_runs
from .run import RunLike, only_run


@dataclass(frozen=True)
class JudgedThresholdOptions(VerdictOptions, ThresholdOptions):
    pass


@public(JudgedThresholdOptions)
def threshold(run: RunLike, **options: Any) -> Threshold:
    """The no-answer threshold that answers the most questions and keeps `min_precision` with 95% confidence.

    Without `min_precision`, it is the one with the best score. The result also has the score, precision and coverage
    to expect on new questions, each from 0 to 100.
    """
    chosen, finished = JudgedThresholdOptions.parse(options), unstopped(only_run(run))
    verdicts = chosen.verdicts()
    return choose_threshold(judged_runs([finished], verdicts)[0], chosen, verdicts)
