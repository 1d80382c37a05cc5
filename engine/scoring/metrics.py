"""The figures that every scored record has, any of which can decide a comparison."""

from dataclasses import dataclass
from typing import Literal

from ..utils.options import Options, option

Metric = Literal["correct", "f1", "em", "contains"]
METRICS: dict[Metric, str] = {"correct": "Correct", "f1": "F1", "em": "EM", "contains": "Contains"}  # as headings


@dataclass(frozen=True)
class MetricOptions(Options):
    metric: Metric = option("correct", "What decides: whether a person would call the answer right, or another score.")
