"""One module for each tool. Each runs in an environment of its own, and only `on_qaeval` imports qaeval.

A module's `convert(job)` writes the tool's form of the checkpoint into `job.folder`, unless it is there already. Its
`load(job)` opens that form, and gives the function from pairs and a batch size to answers.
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
    one_by_one: bool = False  # each question comes in a call of its own
    template: str = ""  # of a decoder-only model's message
    slots: int = 1  # the batch size, for a server that must know it when it starts


@contextmanager
def atomic_conversion(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` if the block ends well."""
    scratch = folder.with_name(f"{folder.name}.part")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    yield scratch
    scratch.rename(folder)
