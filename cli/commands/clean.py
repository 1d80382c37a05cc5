"""`qaeval clean`."""

import sys
from typing import Annotated

import typer

from ...api import cleaning
from ...engine.analysis.tables import Table
from ...engine.utils.workspace import Workspace
from ..output import show


def clean(yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False) -> None:
    """List what the workspace holds that can be made again, and on confirmation remove it."""
    workspace = Workspace()
    sizes = {leftover: leftover.bytes for leftover in cleaning.find_leftovers(workspace)}
    if not sizes:
        show(f"{workspace.home} holds nothing that can be made again.")
        return
    show(Table(["What", "Path", "MB"], [[n.what, str(n.path), f"{size / 1e6:,.1f}"] for n, size in sizes.items()], 2))
    total = f"{sum(sizes.values()) / 1e6:,.1f} MB"
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"Remove these {total}?"))):
        show(f"Nothing was removed. To free {total}: qaeval clean --yes")
        return
    for leftover in sizes:
        cleaning.remove(leftover)
    show(f"Removed {total}.")
