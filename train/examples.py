"""Finds and checks the training questions. A set may span several files, and a repeated question counts once."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..engine.data.catalog import is_official
from ..engine.data.fetch import require_all
from ..engine.data.formats.columns import parse_columns
from ..engine.data.question import Digester, Question, hash64, sample_rank
from ..engine.data.sets import DataRequest, choose_questions
from ..engine.data.sources import Source, find_sources
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log, progress_bar


@dataclass(frozen=True)
class Examples:
    files: list[tuple[Source, np.ndarray]]  # with a flag for each question of the file
    sets: dict[str, int]
    inputs: np.ndarray  # a hash of each chosen question with its context
    fingerprint: str
    official: bool

    def questions(self) -> Iterator[Question]:
        for source, chosen in self.files:
            for (_, question), wanted in zip(source.questions(), chosen, strict=False):
                if wanted:
                    yield question


def find_examples(request: DataRequest, downloads: Path) -> Examples:
    """With no `request.data`, the six official training sets. `QAEVAL_DATA` names evaluation data, and is ignored."""
    sources, missing = find_sources(request.data, request.sets, "train", downloads, parse_columns(request.columns))
    require_all(missing)
    files: list[tuple[Source, np.ndarray]] = []
    inputs, sets, content = [], Counter[str](), hashlib.sha256()
    with progress_bar("Checking the training data", len(sources)) as bar:
        for name in dict.fromkeys(source.name for source in sources):
            members = [source for source in sources if source.name == name]
            rows = list(map(_scan, members))
            ranks, keys, digests, spans, has_gold = np.concatenate(rows).T
            if without_gold := int((has_gold == 0).sum()):
                log.warning("%s: %d questions have no gold answer, and are left out.", name, without_gold)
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
        raise InputError(f"{sources[0].path} holds no question with a gold answer, so there is nothing to train on.")
    whole = request.limit is None and request.sample is None
    official = whole and all(is_official(source.name, "train", source.path) for source in sources)
    return Examples(files, dict(sets), np.concatenate(inputs), content.hexdigest()[:16], official)


def _scan(source: Source) -> np.ndarray:
    if "dev" in (source.file.header.split, source.file.header.mrqa_split):
        log.warning("The header of %s says dev. Scores on data that was trained on mean nothing.", source.path)
    digest = Digester()

    def describe(q: Question) -> tuple[int, ...]:
        labelled = hash64((digest.input(q), q.answers))
        return sample_rank(q), digest.input(q), labelled, hash64(q.spans), bool(q.answers)

    return np.fromiter((describe(question) for _, question in source.questions()), np.dtype(("<u8", 5)))
