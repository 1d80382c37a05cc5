"""`data fetch`: the official files, into the workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ..engine.data.catalog import OFFICIAL_FILES, Split
from ..engine.data.fetch import fetch
from ..engine.data.sources import choose_sets
from ..engine.utils.workspace import Workspace


def fetch_official(sets: Sequence[str], split: Split | Literal["all"]) -> tuple[list[Path], dict[str, str]]:
    """The files that are there now, and why each other set is not."""
    files = [file for file in OFFICIAL_FILES if split in ("all", file.split)]
    names = choose_sets(sets, [file.set for file in files])
    return fetch([file for file in files if file.set in names], Workspace().downloads)
