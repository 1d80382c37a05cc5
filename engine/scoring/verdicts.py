"""Gives records the verdicts that overrule the rules': a judge's, and then people's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from .judge import Judge
from .labels import Labels
from .records import NO_VERDICT, Record


@dataclass(frozen=True)
class Verdicts:
    judge: Judge | None = None
    labels: Labels = field(default_factory=Labels)

    def __bool__(self) -> bool:
        return bool(self.judge or self.labels)

    def applied(self, records: Sequence[Record], run: Path, sets: Collection[str]) -> list[Record]:
        """`records` have the rules' verdicts if there is a judge. `run` is their folder, and `sets` are all of its."""
        judged = list(records)
        if self.judge:
            sent = [n for n, r in enumerate(records) if r.answers and (r.prediction or "").strip() and not r.em]
            for number, right in zip(sent, self.judge.verdicts([records[n] for n in sent], run), strict=True):
                given = {"correct": 100.0 * bool(right), "judged_by": "judge", "reason": "the judge's verdict"}
                judged[number] = replace(records[number], **{"reason": NO_VERDICT} if right is None else given)
        return [self._labelled(record, sets) for record in judged] if self.labels else judged

    def _labelled(self, record: Record, sets: Collection[str]) -> Record:
        labels = self.labels.of_question(record.set, record.id, sets)
        if not labels or record.correct is None:
            return record
        if any(label.audit for label in labels):
            record = replace(record, audit=True)
        own = (label for label in labels if label.prediction.strip() == (record.prediction or "").strip())
        if record.prediction is None or not (label := next(own, None)):
            return record
        given = {"correct": 100.0 * label.correct, "judged_by": "label", "reason": "a person's verdict"}
        return replace(record, unlabelled=record.scorer_correct, **given)
