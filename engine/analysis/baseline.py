"""What `check` compares of a run: ids, hashes and scores, with none of the data's text."""

import re
from collections import defaultdict
from pathlib import Path

import msgspec

from ..runs.finished import FinishedRun
from ..runs.judged import unseen
from ..utils.errors import InputError
from ..utils.storage import Document, atomic_write, fingerprint, read_document, to_json
from .differences import Fact, run_facts

_ENTRY = re.compile(rb'\[\n\s+("\w+"),\n\s+(\S+),\n\s+(\S+)\n\s+\]')  # a string cannot hold these line ends


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    data: str  # hash of the question, its context and its gold answers
    answer: str | None  # hash of the prediction; null where a prediction file had none
    f1: float | None  # null where there is no gold answer, or the reader was trained on the question


class SetBaseline(msgspec.Struct):
    computed: int  # with `seconds`, the timed work; 0 unless the run computed all of its answers itself
    seconds: float
    questions: dict[str, Entry]
    verdicts: str | None = None  # a character for each question: 1 correct, 0 wrong, - not scored

    def correct(self) -> dict[str, float]:
        """By id. Releases before 0.3 stored none."""
        if self.verdicts is not None and len(self.verdicts) != len(self.questions):
            raise InputError("The baseline's verdicts are not one for each of its questions. Save it again.")
        return {
            key: 100.0 * int(mark)
            for key, mark in zip(self.questions, self.verdicts or "", strict=False)
            if mark in "01"
        }


def answer_hash(prediction: str) -> str:
    return fingerprint(prediction)[:10]


class Baseline(Document, frozen=True, kw_only=True):
    facts: dict[str, Fact]  # the reader, settings and versions
    hardware: dict[str, Fact]
    sets: dict[str, SetBaseline]

    @classmethod
    def of(cls, run: FinishedRun) -> "Baseline":
        results, records = run.results, list(run.records())
        counted = {(record.set, record.id) for record in unseen(run, records)}
        marks = defaultdict[str, list[str]](list)
        sets = {
            name: SetBaseline(0, 0.0, {}) if entry.stored else SetBaseline(entry.computed, entry.seconds, {})
            for name, entry in results.sets.items()
        }
        for record in records:
            counts = (record.set, record.id) in counted
            marks[record.set].append("01"[bool(record.correct)] if counts else "-")
            gold = "unanswerable" if record.unanswerable else sorted(set(record.answers))
            sets[record.set].questions[record.id] = Entry(
                fingerprint(record.question.strip(), record.context, gold)[:10],
                None if record.prediction is None else answer_hash(record.prediction),
                round(record.f1 or 0.0, 6) if counts else None,
            )
        for name, entry in sets.items():
            entry.verdicts = "".join(marks[name])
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
                raise InputError(f"{path} exists, and is no baseline. Give another file.") from error
        with atomic_write(path) as file:
            file.write(_ENTRY.sub(rb"[\1, \2, \3]", to_json(self)))
