"""Checks each data file in one quick pass, and picks the questions that an evaluation will take from it."""

import hashlib
import os
import time
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..utils.errors import InputError
from ..utils.progress import log
from ..utils.storage import fingerprint
from .catalog import is_official, official_files
from .formats.columns import parse_columns
from .question import Digester, Question, sample_rank
from .sources import Source, find_sources


@dataclass(frozen=True)
class DataRequest:
    """The DATA options of the command line. With no `data`, `QAEVAL_DATA` or else the official files are taken."""

    data: Sequence[str | Path] = ()
    sets: Sequence[str] = ()
    limit: int | None = None
    sample: int | None = None
    columns: str | None = None

    def __post_init__(self) -> None:
        parse_columns(self.columns)
        if self.limit is not None and self.sample is not None:
            raise InputError("--limit and --sample exclude each other. Give one of them.")
        for option, count in (("--limit", self.limit), ("--sample", self.sample)):
            if count is not None and count < 1:
                raise InputError(f"{option} {count} selects nothing. Give a number of 1 or more.")

    @property
    def evaluation_paths(self) -> Sequence[str | Path]:
        """Empty for the official files."""
        return self.data or [path for path in os.environ.get("QAEVAL_DATA", "").split(os.pathsep) if path]


@dataclass(frozen=True)
class QuestionSet:
    """The chosen questions of one file. They stay on disk until `questions` streams them."""

    source: Source
    count: int
    size: int  # characters to read
    fingerprint: str  # of the chosen questions, whatever the file's format
    official: bool
    partial: bool
    scan_seconds: float
    chosen: np.ndarray = field(repr=False)  # one flag for each question of the file
    digests: np.ndarray = field(repr=False)
    inputs: np.ndarray = field(repr=False)  # `Digester.input` of each chosen question

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def path(self) -> Path:
        return self.source.path

    def questions(self) -> Iterator[Question]:
        digest, stream = Digester(), self.source.questions()
        for row in range(int(np.flatnonzero(self.chosen)[-1]) + 1):
            _, question = next(stream, ("", None))
            if question is None or (self.chosen[row] and digest.whole(question) != self.digests[row]):
                raise InputError(f"{self.path} changed while it was being evaluated. Run the command again.")
            if self.chosen[row]:
                yield question


@dataclass(frozen=True)
class Data:
    sets: list[QuestionSet]
    missing: dict[str, str]  # official sets that could not be downloaded, and why

    @property
    def fingerprint(self) -> str:
        return fingerprint([(source.name, source.fingerprint, source.official) for source in self.sets])


def load_data(request: DataRequest, downloads: Path) -> Data:
    """Find and check the evaluation sets. Every fault in a file is raised here, before any model loads."""
    sources, missing = find_sources(
        request.evaluation_paths, request.sets, "dev", downloads, parse_columns(request.columns)
    )
    seen: dict[str, Source] = {}
    for source in sources:
        first = seen.setdefault(source.name.lower(), source)
        if first is not source:
            raise InputError(
                f"{first.path} and {source.path} both hold the set {source.name}. Pass one of them, or rename one "
                "in its header."
            )
    return Data([_scan(source, request) for source in sources], missing)


def _scan(source: Source, request: DataRequest) -> QuestionSet:
    began = time.perf_counter()
    digest = Digester()
    rows, without_gold = array("Q"), 0
    for _, question in source.questions():
        rows.extend((digest.whole(question), digest.input(question), sample_rank(question), question.size))
        without_gold += not question.answers
    if not rows:
        raise InputError(f"{source.path} holds no questions. Give a file that has some.")
    if without_gold:
        advice = " If a column holds them, give --columns answer=NAME." * (4 * without_gold == len(rows))
        log.warning("%s: %d questions have no gold answers, and get no score.%s", source.path, without_gold, advice)
    digests, inputs, ranks, sizes = np.frombuffer(rows, np.uint64).astype("<u8", copy=False).reshape(-1, 4).T
    distinct = _distinct(source, ranks, digests)
    chosen = np.zeros(len(ranks), bool)
    chosen[distinct] = choose_questions(ranks[distinct], request)
    count = int(chosen.sum())
    listed = official_files("dev").get(source.name)
    official = bool(chosen.all()) and is_official(source.name, "dev", source.path)
    return QuestionSet(
        source=source,
        count=count,
        size=int(sizes[chosen].sum()),
        fingerprint=hashlib.sha256(digests[chosen].tobytes()).hexdigest()[:16],
        official=official,
        partial=not official and (count < len(distinct) or bool(listed and count < listed.questions)),
        scan_seconds=time.perf_counter() - began,
        chosen=chosen,
        digests=digests.copy(),
        inputs=inputs[chosen],
    )


def _distinct(source: Source, ranks: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """The first row of each id, which its rank stands for. An id that two different questions have is refused."""
    _, firsts, owners = np.unique(ranks, return_index=True, return_inverse=True)
    if len(conflicts := np.flatnonzero(digests != digests[firsts][owners])):
        pair = int(firsts[owners[conflicts[0]]]), int(conflicts[0])
        (before, _), (place, question) = (entry for row, entry in enumerate(source.questions()) if row in pair)
        raise InputError(
            f"{source.path}, {place}: the id {question.id} was already used at {before}, with another question, "
            "context or answer. Give each question its own id."
        )
    if repeats := len(ranks) - len(firsts):
        log.warning("%s: %d questions repeat an earlier one, id and all. Each counts once.", source.path, repeats)
    return np.sort(firsts)


def choose_questions(ranks: np.ndarray, request: DataRequest) -> np.ndarray:
    """A flag for each question, given its `sample_rank`."""
    chosen = np.zeros(len(ranks), bool)
    if request.sample is None:
        chosen[: request.limit] = True
    else:
        chosen[np.argsort(ranks, kind="stable")[: request.sample]] = True
    return chosen
