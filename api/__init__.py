"""The workflows that chain the engine, the export and training. They return objects, and never print or exit.

Users reach them as `qaeval.evaluate` and so on. The modules of this package are not public.
"""

from ..engine.analysis.compare import Comparison
from ..engine.analysis.threshold import Threshold
from ..engine.answering.endpoint import Endpoint
from .checking import CheckResult, check
from .choosing import Choice, choose
from .comparing import Report, compare, report
from .evaluation import evaluate
from .readers import Reader
from .run import Run, load_run
from .scoring import score
from .studies.workflow import Study, study
from .thresholds import threshold

__all__ = [
    "CheckResult",
    "Choice",
    "Comparison",
    "Endpoint",
    "Reader",
    "Report",
    "Run",
    "Study",
    "Threshold",
    "check",
    "choose",
    "compare",
    "evaluate",
    "load_run",
    "report",
    "score",
    "study",
    "threshold",
]
