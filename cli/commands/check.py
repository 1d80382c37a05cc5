"""`qaeval check`."""

from typing import Annotated, Any

import typer

from ... import api
from ...api.checking import CheckOptions
from ..options import RunArgument, takes


@takes(CheckOptions)
def check(
    run: RunArgument,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN_OR_FILE", help="An earlier run, or a saved baseline, to compare with.")
    ] = None,
    **options: Any,
) -> None:
    """Fail when a run is worse than its baseline: the regression gate for CI."""
    result = api.check(run, baseline, **options)
    print(result)
    raise typer.Exit(0 if result.passed else 1)
