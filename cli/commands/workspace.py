"""`readers`, `data`, `doctor` and `clean`."""

import sys
from typing import Annotated, Literal

import typer
from typer import Option

from ...engine.data.catalog import OFFICIAL_FILES
from ...engine.data.fetch import fetch, require_all
from ...engine.data.sources import choose_sets
from ...engine.utils.workspace import Workspace
from .. import cleaning, tables
from .. import options as opt
from ..doctor import diagnose


def readers() -> None:
    """List the nine presets, and the readers in the workspace."""
    tables.print_readers(Workspace())


def doctor() -> None:
    """Show versions, devices and usable backends, and what to install for the rest."""
    diagnose()


def data_list() -> None:
    """List the 12 dev sets and the 6 training sets."""
    tables.print_official_files(Workspace())


def data_fetch(
    sets: opt.Sets = None, split: Annotated[Literal["dev", "train", "all"], Option(help="Which files.")] = "dev"
) -> None:
    """Download official files into the workspace, and verify their checksums."""
    files = [file for file in OFFICIAL_FILES if split in ("all", file.split)]
    names = choose_sets(opt.split_sets(sets), [file.set for file in files])
    paths, failures = fetch([file for file in files if file.set in names], Workspace().downloads)
    for path in paths:
        print(path)
    require_all(failures)


def clean(yes: Annotated[bool, Option("--yes", "-y", help="Remove without asking.")] = False) -> None:
    """List what the workspace holds that can be made again, and on confirmation remove it."""
    workspace = Workspace()
    sizes = {leftover: leftover.bytes for leftover in cleaning.find_leftovers(workspace)}
    if not sizes:
        print(f"{workspace.home} holds nothing that can be made again.")
        return
    rows = [[leftover.what, leftover.path, f"{size / 1e6:,.1f}"] for leftover, size in sizes.items()]
    tables.print_table(["What", "Path", "MB"], rows, text_columns=2)
    total = f"{sum(sizes.values()) / 1e6:,.1f} MB"
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"Remove these {total}?"))):
        print(f"Nothing was removed. To free {total}: qaeval clean --yes")
        return
    for leftover in sizes:
        cleaning.remove(leftover)
    print(f"Removed {total}.")
