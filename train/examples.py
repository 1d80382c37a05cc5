"""Finds and checks the training questions. A set may span several files, and a repeated question counts once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..engine.data.fetch import require_all
from ..engine.data.query import hash64
from ..engine.data.question import Digester, Question, sample_rank
from ..engine.data.request import DataRequest
from ..engine.data.sets import IF_UNANSWERABLE, choose_questions, warn_of_no_passages
from ..engine.data.sources import DataFiles, Source
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log, progress_bar


@dataclass(frozen=True)
class Examples:
    files: list[tuple[Source, np.ndarray]]  # with a flag for each question of the file
    sets: dict[str, int]
    inputs: np.ndarray  # a hash of each chosen question with its context
    fingerprint: str
    official: bool

    @property
    def size(self) -> int:
        """Characters to read."""
        return sum(int(source.index["size"][chosen].sum()) for source, chosen in self.files)

    def questions(self) -> Iterator[Question]:
        return (question for source, chosen in self.files for question in source.questions(chosen))


class TrainingData:
    """Finds the examples of each training of a command. A set is scanned once, however many of them use it."""

    def __init__(self, files: DataFiles | None = None) -> None:
        self.files, self._scan = files or DataFiles(), cache(_scan)

    def examples(self, request: DataRequest) -> Examples:
        """With no `request.data`, the six official sets. `QAEVAL_DATA` names evaluation data, and is ignored."""
        return _examples(*self.files.sources(request.data, request, "train"), request, self._scan)


def _examples(
    sources: list[Source], missing: dict[str, str], request: DataRequest, scan: Callable[[Source], np.ndarray]
) -> Examples:
    require_all(missing)
    warn_of_no_passages(sources, request)
    files: list[tuple[Source, np.ndarray]] = []
    inputs, sets, content = [], Counter[str](), hashlib.sha256()
    by_name = defaultdict(list)
    for source in sources:
        by_name[source.name].append(source)
    with progress_bar("Checking the training data", len(sources)) as bar:
        for name, members in by_name.items():
            rows = list(map(scan, members))
            ranks, keys, digests, spans, has_gold = np.concatenate(rows).T
            if without_gold := int((has_gold == 0).sum()):
                log.warning(
                    "%s: %d questions have no gold answer, and are left out. %s", name, without_gold, IF_UNANSWERABLE
                )
            first = np.sort(np.unique(digests, return_index=True)[1])
            if repeats := len(digests) - len(first):
                log.info(
                    "%s: %d questions repeat an earlier one, with its context and answers. Each counts once.",
                    name,
                    repeats,
                )
            usable = first[has_gold[first] == 1]
            chosen = np.zeros(len(digests), bool)
            chosen[usable[choose_questions(ranks[usable], request)]] = True
            files += zip(members, np.split(chosen, np.cumsum([len(held) for held in rows])[:-1]), strict=True)
            sets[name] = int(chosen.sum())
            inputs.append(keys[chosen])
            content.update(digests[chosen].tobytes() + spans[chosen].tobytes())
            bar.advance(len(members))
    if not sets.total():
        raise InputError(f"{sources[0].table} holds no question with a gold answer, so there is nothing to train on.")
    whole = request.limit is None and request.sample is None
    official = whole and all(source.is_official("train") for source in sources)
    return Examples(files, dict(sets), np.concatenate(inputs), content.hexdigest()[:16], official)


def _scan(source: Source) -> np.ndarray:
    if "dev" in (source.table.header.split, source.table.header.mrqa_split):
        log.warning("The header of %s says dev. Scores on data that was trained on mean nothing.", source.table)
    digest = Digester()

    def describe(q: Question) -> tuple[int, ...]:
        labels = (q.answers, q.unanswerable, q.passages) if q.unanswerable or q.passages else (q.answers,)
        return sample_rank(q), digest.input(q), hash64((digest.input(q), *labels)), hash64(q.spans), q.has_gold

    return np.fromiter((describe(question) for question in source.questions()), np.dtype(("<u8", 5)))
