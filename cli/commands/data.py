"""`qaeval data list` and `qaeval data fetch`."""

from typing import Annotated, Literal

import typer

from ...api.downloads import fetch_official
from ...engine.analysis.tables import Cell, Table
from ...engine.data.catalog import OFFICIAL_FILES
from ...engine.data.fetch import require_all
from ...engine.data.request import parse_sets
from ...engine.utils.workspace import Workspace
from ..output import show

data = typer.Typer(no_args_is_help=True, help="The official MRQA files.")


@data.command("list")
def list_files() -> None:
    """List the 12 dev sets and the 6 training sets."""
    downloads, domains = Workspace().downloads, {"in": "in-domain", "out": "out-of-domain"}
    rows: list[list[Cell]] = [
        [f.set, f.split, domains[f.domain], f.questions, f"{f.bytes / 1e6:.1f}", "yes" if there else "no"]
        for f in sorted(OFFICIAL_FILES, key=lambda file: file.split)
        for there in [(downloads / f.relative_path).exists()]
    ]
    training = sum(file.split == "train" for file in OFFICIAL_FILES)
    show(Table(["Set", "Split", "Domain", "Questions", "MB", "Downloaded"], rows, 3, totals=training))


@data.command("fetch")
def fetch_files(
    sets: Annotated[str | None, typer.Option(metavar="A,B", help="Only these sets.")] = None,
    split: Annotated[Literal["dev", "train", "all"], typer.Option(help="Which files.")] = "dev",
) -> None:
    """Download official files into the workspace, and verify their checksums."""
    paths, failures = fetch_official(() if sets is None else parse_sets(sets), split)
    for path in paths:
        print(path)
    require_all(failures)
