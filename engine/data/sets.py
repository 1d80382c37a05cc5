"""Checks each set of the data, and picks the questions that an evaluation will take from it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..utils.errors import InputError, flag
from ..utils.languages import UNKNOWN_LANGUAGE, language_code
from ..utils.progress import log
from ..utils.storage import fingerprint
from .catalog import official_files
from .no_answer import USUAL_TEXTS, is_among
from .query import Query
from .question import Question
from .request import DataRequest
from .sources import DataFiles, Source

IF_UNANSWERABLE = "If they are unanswerable, give " + flag("no-answer", '""') + "."


@dataclass(frozen=True)
class QuestionSet:
    """The chosen questions of one set. They stay in their store until `questions` streams them."""

    source: Source
    rows: np.ndarray = field(repr=False)  # of the source's index
    fingerprint: str  # of the chosen questions, whatever the file's format
    official: bool
    partial: bool
    language: str | None  # by whose rule all of it is scored
    has_unanswerable: bool  # in the whole set, so that SQuAD 2.0's rules hold for it
    own_languages: bool = False  # with no `language`, each question is scored by its own

    @property
    def no_answer(self) -> tuple[str, ...]:
        """The predictions that count as abstaining."""
        usual = self.has_unanswerable and not self.source.is_published
        return self.source.table.schema.no_answer or (USUAL_TEXTS if usual else ())

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        """Characters to read."""
        return int(self.source.index["size"][self.rows].sum())

    @property
    def inputs(self) -> np.ndarray:
        """`Digester.input` of each chosen question."""
        return self.source.index["input"][self.rows]

    @property
    def parse_seconds(self) -> float:
        """What reading one question took."""
        return self.source.table.seconds_per_question

    def language_of(self, question: Question) -> str | None:
        """By whose rule it is scored. None stands for MRQA's."""
        own = question.own_language if self.own_languages else None
        return language_code(own) if own else self.language

    def means_no_answer(self, prediction: str) -> bool:
        return is_among(prediction, self.no_answer)

    def part(self, places: Sequence[int]) -> "QuestionSet":
        """Some of its questions, in that order."""
        return replace(self, rows=self.rows[np.array(places, int)])

    def keys(self, by_query: bool) -> list[int]:
        """A signed hash of each one's query, or else of its id."""
        return self.source.index["query" if by_query else "rank"][self.rows].view(np.int64).tolist()

    def context_keys(self) -> Iterator[str]:
        return map("{:016x}".format, self.source.index["context"][self.rows].tolist())

    def questions(self) -> Iterator[Question]:
        return self.source.questions(self.rows)

    def queries(self) -> Iterator[Query]:
        return map(self.source.table.store.query, self.source.index["offset"][self.rows].tolist())


@dataclass(frozen=True)
class Data:
    sets: list[QuestionSet]
    missing: dict[str, str]  # official sets that could not be downloaded, and why
    request: DataRequest

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of the questions, and of each option for reading and scoring them that is not at its default."""
        schema = self.request.schema
        options = {"language": self.request.language, "no-answer texts": schema.no_answer, "passages": schema.passages}
        return {"data": self.fingerprint} | {name: fingerprint(value) for name, value in options.items() if value}

    @property
    def fingerprint(self) -> str:
        return fingerprint([(source.name, source.fingerprint, source.official) for source in self.sets])


def load_data(request: DataRequest, files: DataFiles | None = None) -> Data:
    """Find and check the evaluation sets. Every fault in a file is raised here, before any model loads."""
    sources, missing = (files or DataFiles()).sources(request.evaluation_data, request, "dev")
    seen: dict[str, Source] = {}
    for source in sources:
        first = seen.setdefault(source.name.lower(), source)
        if first is not source:
            raise InputError(
                f"{first.table} and {source.table} both hold the set {source.name}. Pass one of them, or rename one "
                "in its header."
            )
    sets = [_choose(source, request) for source in sources]
    if request.no_answer and not any(source.has_unanswerable for source in sets):
        texts = "', '".join(request.no_answer)
        log.warning(f"No gold answer equals {flag('no-answer')} '%s', so no question is unanswerable.", texts)
    warn_of_no_passages(sources, request)
    return Data(sets, missing, request)


def warn_of_no_passages(sources: list[Source], request: DataRequest) -> None:
    if request.passages and not any(source.index["passages"].any() for source in sources):
        log.warning(f"%s: no context is a list of passages, so {flag('passages')} has no effect.", sources[0].table)


def _choose(source: Source, request: DataRequest) -> QuestionSet:
    index = source.index
    if not len(index):
        raise InputError(f"{source.table} holds no questions. Give data that has some.")
    if without_gold := int((index["has_gold"] == 0).sum()):
        advice = (
            f"If a column holds them, give {flag('columns', 'answer=NAME')}."
            if without_gold == len(index)
            else IF_UNANSWERABLE
        )
        log.warning("%s: %d questions have no gold answers, and get no score. %s", source.table, without_gold, advice)
    distinct = _distinct(source, index["rank"], index["whole"])
    rows = distinct[choose_questions(index["rank"][distinct], request)]
    listed = official_files("dev").get(source.name)
    official = len(rows) == len(index) and source.is_official("dev")
    partial = not official and (len(rows) < len(distinct) or bool(listed and len(rows) < listed.questions))
    squad2 = bool(index["unanswerable"].any())
    own_languages = not request.language and _has_own_languages(source)
    languages = index["language"][rows].tobytes() if own_languages and index["language"][rows].any() else b""
    digest = hashlib.sha256(index["whole"][rows].tobytes() + b"SQuAD 2.0" * squad2 + languages).hexdigest()[:16]
    return QuestionSet(source, rows, digest, official and not squad2, partial, request.language, squad2, own_languages)


def _has_own_languages(source: Source) -> bool:
    """An official set keeps MRQA's rule for the odd question in another script. Its translation does not."""
    numbers = source.index["language"]
    if len(unknown := np.flatnonzero(numbers == UNKNOWN_LANGUAGE)):
        place, question = source.table.store.get(int(source.index["offset"][unknown[0]]))
        raise InputError(
            f"{source.table}, {place}: the language '{question.own_language}' is unknown. Write an ISO 639-1 code, "
            f"such as en or zh. If the column means something else, rename it, or give {flag('language', 'CODE')}."
        )
    return int(np.count_nonzero(numbers)) > (len(numbers) // 100 if source.is_published else 0)


def _distinct(source: Source, ranks: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """The first row of each id, which its rank stands for. An id that two different questions have is refused."""
    _, firsts, owners = np.unique(ranks, return_index=True, return_inverse=True)
    if len(conflicts := np.flatnonzero(digests != digests[firsts][owners])):
        pair = int(firsts[owners[conflicts[0]]]), int(conflicts[0])
        (before, _), (place, question) = (source.table.store.get(int(source.index["offset"][row])) for row in pair)
        raise InputError(
            f"{source.table}, {place}: the id {question.id} was already used at {before}, with another question, "
            "context or answer. Give each question its own id."
        )
    if repeats := len(ranks) - len(firsts):
        log.warning("%s: %d questions repeat an earlier one, id and all. Each counts once.", source.table, repeats)
    return np.sort(firsts)


def choose_questions(ranks: np.ndarray, request: DataRequest) -> np.ndarray:
    """A flag for each question, given its `sample_rank`."""
    chosen = np.zeros(len(ranks), bool)
    if request.sample is None:
        chosen[: request.limit] = True
    else:
        chosen[np.argsort(ranks, kind="stable")[: request.sample]] = True
    return chosen
