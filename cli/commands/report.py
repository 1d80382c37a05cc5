"""`qaeval report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ... import api
from ...api.comparing import CompareOptions
from ..options import takes


@takes(CompareOptions)
def report(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run folders, folders of them, or the word latest.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The report.")] = Path("report.html"),
    tables: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each table here as CSV, Markdown and LaTeX.")
    ] = None,
    **options: Any,
) -> None:
    """Write one HTML file that recommends a reader, and shows where each fails."""
    print(api.report(runs, out, tables=tables, **options))
