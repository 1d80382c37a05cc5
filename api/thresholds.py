"""`threshold`: where a reader should abstain."""

from ..engine.analysis.threshold import Threshold, ThresholdOptions, choose_threshold
from ..engine.utils.spelling import public
from .run import RunLike, open_run


@public(ThresholdOptions)
def threshold(run: RunLike, *, min_precision: float | None = None) -> Threshold:
    """The no-answer threshold that answers the most questions at `min_precision`, or else that gives the best F1.

    The result also has the F1, precision and coverage to expect on new questions, each from 0 to 100.
    """
    options = ThresholdOptions.parse({"min_precision": min_precision})
    return choose_threshold(open_run(run), options.min_precision)
