"""The answers that a run folder holds, for a later run to take up. A folder stands alone, with or without the store."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ..answering.asking import new_number
from ..answering.protocol import Conditions
from ..answering.store import Given
from ..data.query import input_hash
from ..scoring.records import Record
from ..utils.errors import InputError
from .finished import RECORDS_FILE, RESULTS_FILE, FinishedRun, read_lines
from .job import RESCORED, Job
from .results import Results, Speed


@dataclass
class Earlier:
    by_input: dict[int, Given] = field(default_factory=dict)
    by_id: dict[tuple[str, int], Given] = field(default_factory=dict)  # a log may answer one input in two ways
    conditions: dict[int, Conditions] = field(default_factory=dict)

    @classmethod
    def of_run(cls, run: FinishedRun) -> "Earlier":
        """To be scored again as they are, at any threshold."""
        return cls()._with(run.records(), run.results, lambda name: None, 0.0)

    @classmethod
    def of_folder(cls, path: Path, stored: Job, job: Job, threshold: Callable[[str], float | None]) -> "Earlier":
        """Those that the same reader left in the folder of its next run. What is damaged is asked again."""
        with suppress(InputError, OSError):
            if RESCORED in stored.fingerprints:
                return cls()
            if (path / RESULTS_FILE).exists():
                run = FinishedRun.open(path)
                sets = run.results.sets
                return cls()._with(_whole(run.records()), run.results, lambda name: sets[name].no_answer_threshold)
            if stored.fingerprints == job.fingerprints:  # else its thresholds are not known
                return cls()._with(_whole(_unfinished(path / RECORDS_FILE)), None, threshold)
        return cls()

    @property
    def has_scores(self) -> bool:
        return all(g.reply.no_answer_score is not None for g in self.by_input.values() if g.reply.text)

    def find(self, question_id: str, input_key: int) -> Given | None:
        return self.by_id.get((question_id, input_key)) or self.by_input.get(input_key)

    def _with(
        self,
        records: Iterable[Record],
        results: Results | None,
        threshold: Callable[[str], float | None],
        doubt: float = math.inf,
    ) -> "Earlier":
        """Records have no costs, so each gets an equal share of its set's."""
        costs: dict[str, tuple[int, float]] = {}
        for name, entry in results.sets.items() if results else ():
            if entry.timed:
                costs[name] = new_number(), entry.seconds / entry.timed
                measured = {key: msgspec.to_builtins(getattr(entry, key)) for key in Speed.__struct_fields__}
                shared = msgspec.convert(results, Conditions, from_attributes=True)
                self.conditions[costs[name][0]] = msgspec.structs.replace(shared, measured=measured)
        for record in records:
            given = Given(record.reply, 0, threshold(record.set), doubt, *costs.get(record.set, (0, 0.0)))
            key = input_hash(record.question, record.context)
            if self.by_input.setdefault(key, given).reply != given.reply:
                self.by_id[record.id, key] = given
        return self


def _whole(records: Iterable[Record]) -> Iterator[Record]:
    """Release 0.1 recorded no best answer, and scoring blanks one that means "no answer"."""
    return (record for record in records if (record.best_answer if record.tokens else record.prediction))


def _unfinished(path: Path) -> Iterator[Record]:
    """Up to the half line that a kill can leave."""
    with path.open("rb") as file, suppress(InputError):
        yield from read_lines(path, file, Record)
