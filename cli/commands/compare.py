"""`qaeval compare`."""

from ... import api
from ..options import Json, RunArgument
from ..output import show_json


def compare(first: RunArgument, second: RunArgument, json: Json = False) -> None:
    """Say whether the second run differs from the first by more than chance."""
    comparison = api.compare(first, second)
    show_json(comparison) if json else print(comparison)
