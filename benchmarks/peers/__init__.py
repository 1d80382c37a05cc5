"""One module for each tool. Each runs in an environment of its own, and only `on_qaeval` imports qaeval.

A module's `load(job)` converts the checkpoint into `job.folder` where that is still to do, and gives the function
from pairs and a batch size to answers.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Answerer = Callable[[Any, int], list[str]]


@dataclass(frozen=True)
class Job:
    tool: str
    variant: str
    checkpoint: str
    generative: bool
    length: int
    device: str
    folder: str  # for this tool's conversions of this checkpoint
    streams: int  # batches at once
    threads: int  # of each stream
    batch_sizes: list[int]  # all pairs are answered at each; 0 leaves it to the tool
    pairs: list[tuple[str, str]]
    one_by_one: bool = False  # time each pair in a call of its own


@contextmanager
def atomic_conversion(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` if the block ends well."""
    scratch = folder.with_name(f"{folder.name}.part")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    yield scratch
    scratch.rename(folder)
