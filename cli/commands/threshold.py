"""`qaeval threshold`."""

from typing import Any

from ... import api
from ...api.thresholds import JudgedThresholdOptions
from ..options import Json, RunArgument, takes
from ..output import show_json


@takes(JudgedThresholdOptions)
def threshold(run: RunArgument, json: Json = False, **options: Any) -> None:
    """Choose where a reader abstains, and say how many answers are then given and how good they are."""
    chosen = api.threshold(run, **options)
    show_json(chosen) if json else print(chosen)
