"""`qaeval study`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.studies.workflow import run_study, step_blocks
from ...engine.utils.errors import RunError
from ..output import show, show_json


def study(
    plan: Annotated[
        str, typer.Argument(metavar="[PLAN]", help="A TOML file, or small, paper-multi or paper.")
    ] = "small",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the steps, with their time and disk, and stop.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the report here, not into the workspace.")
    ] = None,
) -> None:
    """Train, export and run whatever of a plan is not yet done, and end with the report."""
    result, schedule = run_study(plan, dry_run, out, lambda schedule: show(*step_blocks(schedule)))
    if dry_run:
        return
    for run in schedule.json_runs:
        show_json(run.results)
    print(f"\n{result}")
    if result.failures:
        raise RunError(" ".join(["The study is incomplete. The same command tries these again:", *result.failures]))
