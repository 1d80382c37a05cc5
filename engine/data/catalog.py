"""The official files of the MRQA 2019 shared task (Fisch et al.), and the names that its sets go by."""

import csv
import re
from pathlib import Path
from typing import Literal

import msgspec

from ..utils.storage import file_hash

Split = Literal["train", "dev"]
Domain = Literal["in", "out"]


class OfficialFile(msgspec.Struct, frozen=True):
    split: Split
    domain: Domain
    set: str
    questions: int
    bytes: int
    sha256: str
    url: str

    @property
    def relative_path(self) -> str:
        return f"{self.split}/{self.set}.jsonl.gz"


OFFICIAL_FILES = msgspec.convert(
    list(csv.DictReader(Path(__file__).with_name("official.csv").read_text().splitlines())),
    list[OfficialFile],
    strict=False,
)
DOMAINS: dict[str, Domain] = {file.set: file.domain for file in OFFICIAL_FILES if file.split == "dev"}

_SPELLINGS = {name.lower(): name for name in DOMAINS} | {
    "triviaqa-web": "TriviaQA",
    "naturalquestionsshort": "NaturalQuestions",
    "duorc.paraphraserc": "DuoRC",
}
# The paper's. They serve --sets alone, since other data sets go by some of these names.
ABBREVIATIONS = {
    "tqa": "TriviaQA",
    "sqa": "SearchQA",
    "hqa": "HotpotQA",
    "nq": "NaturalQuestions",
    "tbqa": "TextbookQA",
    "re": "RelationExtraction",
}


def canonical_name(name: str) -> str | None:
    """The MRQA set that `name` stands for, if any."""
    return _SPELLINGS.get(name.strip().lower())


def is_squad_id(identifier: str) -> bool:
    """SQuAD's files and copies go by many names, but they keep its ids."""
    return bool(re.fullmatch(r"5[67a][0-9a-f]{22}", identifier))


def set_order(name: str) -> int:
    """The paper's order, with any other set after those."""
    return list(DOMAINS).index(name) if name in DOMAINS else len(DOMAINS)


def official_files(split: Split) -> dict[str, OfficialFile]:
    return {file.set: file for file in OFFICIAL_FILES if file.split == split}


def is_official(name: str, split: Split, path: Path) -> bool:
    listed = official_files(split).get(name)
    return listed is not None and path.stat().st_size == listed.bytes and file_hash(path) == listed.sha256
