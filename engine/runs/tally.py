"""The sums over one set's records that fill `results.json`."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..scoring.abstention import Curve, Outcome
from ..scoring.metrics import METRICS
from ..scoring.records import NO_VERDICT, Record, SetScorer
from .results import PartScores, Results, macro_averages, ratio

# A count of a set's results, and the field of a record that it counts.
_FLAGS = {"truncated": "truncated", "questions_cut": "question_cut", "hit_cap": "hit_cap", "rechecked": "rechecked"}


class Tally:
    def __init__(self, scorer: SetScorer) -> None:
        self._scorer, self._counts = scorer, Counter[str]()
        self._scored = Counter[bool]()  # these two are by whether the question is unanswerable
        self._sums = defaultdict[tuple[bool, str], float](float)
        self._in_context = Counter[bool | None]()
        self._outcomes, self._has_scores = array("d"), False
        self._tokens: dict[str, int | None] = {"input_tokens": 0, "output_tokens": 0}  # None once a record has none

    def add(self, records: Sequence[Record]) -> None:
        windows = [record.windows for record in records if record.windows != 1]
        self._counts.update(
            {name: sum(filter(None, map(attrgetter(field), records))) for name, field in _FLAGS.items()},
            questions=len(records),
            missing=sum(record.prediction is None for record in records),
            windowed=sum(map(bool, windows)),
            blank_contexts=windows.count(0),
        )
        for name, total in self._tokens.items():
            counts = list(map(attrgetter(name), records))
            self._tokens[name] = None if total is None or None in counts else total + sum(counts)
        scored = [record for record in records if record.f1 is not None]
        self._in_context.update(record.answer_in_context for record in scored)
        for unanswerable in (False, True):
            part = [record for record in scored if record.unanswerable == unanswerable]
            self._scored[unanswerable] += len(part)
            for metric in METRICS:  # one by one, so that a sum does not depend on how the records came
                self._sums[unanswerable, metric] = sum(map(attrgetter(metric), part), self._sums[unanswerable, metric])
        for record in scored if self._scorer.source.has_unanswerable else ():
            self._outcomes.extend(Outcome.of(record))
            self._has_scores |= record.no_answer_score is not None

    def figures(self) -> dict[str, Any]:
        """Fields of a `SetResult`."""
        source, scored, held = self._scorer.source, self._scored.total(), self._in_context
        figures: dict[str, Any] = {m: ratio(self._sums[False, m] + self._sums[True, m], scored) for m in METRICS}
        figures |= self._counts | {name: self._counts[name] for name in (*_FLAGS, "questions", "missing")}
        figures |= {"scored": scored, "answer_in_context": ratio(100 * held[True], held[True] + held[False])}
        if source.has_unanswerable:
            figures |= {"has_answer": self._part(False), "no_answer": self._part(True)}
        if self._has_scores:
            curve = Curve.of(np.reshape(self._outcomes, (-1, 3)))
            best = curve.best()
            figures |= {"best_f1": float(curve.score[best]), "best_f1_threshold": float(curve.thresholds[best])}
        return figures | self._tokens | {"no_answer_threshold": self._scorer.threshold}

    def _part(self, unanswerable: bool) -> PartScores:
        count = self._scored[unanswerable]
        return PartScores(count, *(ratio(self._sums[unanswerable, m], count) for m in PartScores.__struct_fields__[1:]))


def with_scores_of(results: Results, records: Sequence[Record]) -> Results:
    """After the records' verdicts have changed."""
    scored, sets = defaultdict[str, list[Record]](list), dict(results.sets)
    for record in (record for record in records if record.f1 is not None):
        scored[record.set].append(record)

    def mean(own: Sequence[Record], metric: str = "correct") -> float | None:
        return ratio(sum(map(attrgetter(metric), own)), len(own))

    for name, own in scored.items():
        sources = Counter(record.judged_by for record in own)
        sets[name] = replace(
            sets[name],
            correct=mean(own),
            contains=mean(own, "contains"),
            judged=sources["judge"],
            unjudged=sum(record.reason == NO_VERDICT for record in own),
            labelled=sources["label"],
        )
        for field, unanswerable in (("has_answer", False), ("no_answer", True)):
            if part := getattr(sets[name], field):
                correct = mean([record for record in own if record.unanswerable == unanswerable])
                sets[name] = replace(sets[name], **{field: replace(part, correct=correct)})
    return replace(results, sets=sets, averages=macro_averages(sets))
