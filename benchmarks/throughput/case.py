"""One benchmark case: a checkpoint, a length and a device, and the questions that every tool is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import msgspec

from qaeval.engine.artifacts.checkpoint import Checkpoint
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import kind_of
from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.utils import hardware
from qaeval.engine.utils.storage import atomic_write, fingerprint, safe_name

from ..peers import Job
from .peers import Peer, identity

T = TypeVar("T")


def split(questions: Sequence[T], parts: int) -> list[Sequence[T]]:
    """Consecutive slices of nearly equal size, none of them empty."""
    edges = sorted({len(questions) * part // parts for part in range(parts + 1)})
    return [questions[start:stop] for start, stop in pairwise(edges)]


@dataclass(frozen=True)
class Counts:
    """Of questions. Each count takes the first of the case's questions, so the larger holds the smaller."""

    timed: int  # in all passes together
    compared: int  # for F1 and agreement
    passes: int
    single: int  # asked one at a time, for latency
    trial: int  # the fewest on which a setting is tried


@dataclass(frozen=True)
class BenchmarkCase:
    name: str
    source: str  # the checkpoint, as the user named it
    checkpoint: Checkpoint
    length: int
    device: str
    set: str
    questions: list[Question]  # in random order
    counts: Counts
    home: Path

    @property
    def generative(self) -> bool:
        return kind_of(self.checkpoint.card).output == "text"

    @property
    def slices(self) -> list[Sequence[Question]]:
        """The questions of each timed pass."""
        return split(self.questions[: self.counts.timed], self.counts.passes)

    @property
    def warm_up(self) -> list[Question]:
        """The last questions, which are not timed where the set has enough."""
        return self.questions[-warm_up_count() :]

    @cached_property
    def weight_bytes(self) -> int:
        """Of the checkpoint's files. A folder that holds the weights in two formats counts the larger."""
        patterns = ("model*.safetensors", "pytorch_model*.bin")
        return max(sum(file.stat().st_size for file in self.checkpoint.folder.glob(name)) for name in patterns)

    def _folder(self, tool: str) -> Path:
        name = f"{tool}-{fingerprint(identity(tool), self.checkpoint.fingerprint)}"
        return (self.home / "models" / safe_name(self.source) / name).resolve()

    def job(self, who: Peer, streams: int = 1, one_by_one: bool = False) -> Job:
        """The peers read the downloaded folder. qaeval takes the name, under which the workspace has its exports."""
        checkpoint = self.source if who.tool == "qaeval" else str(self.checkpoint.folder.resolve())
        return Job(
            *(who.tool, who.variant, checkpoint, self.generative, self.length, self.device),
            *(str(self._folder(who.tool)), streams, hardware.cores() // streams, one_by_one),
        )

    def record(self, who: Peer, what: str, questions: Sequence[Question]) -> Path:
        """The file for a result that holds as long as the tool, the checkpoint and the hardware stay the same."""
        pairs = [(question.text, question.context) for question in questions]
        key = fingerprint(self.length, describe_hardware(self.device), pairs)
        return self._folder(who.tool) / "remembered" / f"{who.variant}-{what}-{key}.json"


def warm_up_count() -> int:
    """Enough for every stream to run once."""
    return max(2, hardware.cores())


def remembered(record: Path, kind: type[T], work: Callable[[], T]) -> T:
    if not record.exists():
        result = work()
        with atomic_write(record) as file:
            file.write(msgspec.json.encode(result))
    return msgspec.json.decode(record.read_bytes(), type=kind)
