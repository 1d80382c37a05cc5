"""`qaeval choose`."""

from typing import Annotated, Any

import typer
from rich.live import Live

from ...api.choosing import ChooseOptions, choose_among
from ...engine.analysis.tables import Table
from ...engine.data.fetch import require_all
from ...engine.runs.racing import Standing
from ...engine.utils.progress import stderr
from ..options import takes


@takes(ChooseOptions)
def choose(
    readers: Annotated[
        list[str], typer.Argument(metavar="READER...", help="Hub ids, folders, workspace names, or MODEL@URL.")
    ],
    **options: Any,
) -> None:
    """Choose the best reader for your data with as few answers as it takes, and write the report."""
    with Live(console=stderr, transient=True, auto_refresh=False, redirect_stdout=False) as live:

        def show(standings: list[Standing]) -> None:
            rows: Any = [[s.label, s.state, s.questions, s.score] for s in standings]
            table = Table(["Reader", "Race", "Questions", "Score on those"], rows, 2).text()
            live.update(table, refresh=True) if stderr.is_terminal else stderr.print(f"{table}\n")

        choice = choose_among(readers, options, show)
    print(choice)
    require_all(choice.runs[0].results["missing_sets"])
