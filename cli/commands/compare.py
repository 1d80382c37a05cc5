"""`qaeval compare`."""

from typing import Any

from ... import api
from ...api.comparing import CompareOptions
from ..options import Json, RunArgument, takes
from ..output import show_json


@takes(CompareOptions)
def compare(first: RunArgument, second: RunArgument, json: Json = False, **options: Any) -> None:
    """Say whether the second run differs from the first by more than chance."""
    comparison = api.compare(first, second, **options)
    show_json(comparison) if json else print(comparison)
