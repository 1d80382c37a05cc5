"""What `check` compares of a run: ids, hashes and scores, with none of the data's text."""

import re
from pathlib import Path

import msgspec

from ..runs.finished import FinishedRun
from ..utils.errors import InputError
from ..utils.storage import Document, atomic_write, fingerprint, read_document, to_json
from .differences import Fact, run_facts

_ENTRY = re.compile(rb'\[\n\s+("\w+"),\n\s+(\S+),\n\s+(\S+)\n\s+\]')  # a string cannot hold these line ends


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    data: str  # hash of the question, its context and its gold answers
    answer: str | None  # hash of the prediction; null where a prediction file had none
    f1: float | None  # null where there is no gold answer


class SetBaseline(msgspec.Struct, frozen=True):
    computed: int  # with `seconds`, the timed work; 0 unless the run computed all of its answers itself
    seconds: float
    questions: dict[str, Entry]


class Baseline(Document, frozen=True, kw_only=True):
    facts: dict[str, Fact]  # the reader, settings and versions
    hardware: dict[str, Fact]
    sets: dict[str, SetBaseline]

    @classmethod
    def of(cls, run: FinishedRun) -> "Baseline":
        results = run.results
        sets = {
            name: SetBaseline(0, 0.0, {}) if entry.stored else SetBaseline(entry.computed, entry.seconds, {})
            for name, entry in results.sets.items()
        }
        for record in run.records():
            gold = "unanswerable" if record.unanswerable else sorted(set(record.answers))
            sets[record.set].questions[record.id] = Entry(
                fingerprint(record.question.strip(), record.context, gold)[:10],
                None if record.prediction is None else fingerprint(record.prediction)[:10],
                None if record.f1 is None else round(record.f1, 6),
            )
        return cls(facts=run_facts(results), hardware=results.hardware, sets=sets)

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        if not path.exists():
            raise InputError(f"The baseline {path} does not exist. Make it with qaeval check RUN --save-baseline FILE.")
        return read_document(path, cls, "a baseline that qaeval check --save-baseline wrote")

    @property
    def untrained(self) -> bool:
        return bool(self.facts.get("untrained"))

    def save(self, path: Path) -> None:
        """With one line a question, so that a new baseline's diff shows the answers that changed."""
        if self.untrained:
            raise InputError(f"{self.facts['reader']} is untrained, so its scores guard nothing. Train it first.")
        if path.exists() and (path.is_dir() or path.stat().st_size):
            try:
                self.read(path)
            except InputError as error:
                raise InputError(f"{path} exists, and is no baseline. Remove it, or give another file.") from error
        with atomic_write(path) as file:
            file.write(_ENTRY.sub(rb"[\1, \2, \3]", to_json(self)))
