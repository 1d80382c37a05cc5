"""People's verdicts. A label holds for every run that gave that prediction to that question."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ..data.labels import Label
from .records import Record


class Labels:
    def __init__(self, labels: Iterable[Label] = ()) -> None:
        """Of two for one answer, the later wins."""
        self.all = list(labels)
        self._by_id = defaultdict[str, list[Label]](list)
        for label in reversed(self.all):
            self._by_id[label.id].append(label)

    def __bool__(self) -> bool:
        return bool(self.all)

    def of_question(self, set_name: str, question_id: str, sets: Collection[str]) -> list[Label]:
        """`sets` are the run's. A label that names none of them may be of the same set under another name."""
        return [each for each in self._by_id.get(question_id, ()) if each.set == set_name or each.set not in sets]


def labels_in(records: Iterable[Record]) -> Iterator[Label]:
    """Those that a run was stored with."""
    for record in records:
        if record.judged_by == "label":
            yield Label(record.set, record.id, record.prediction or "", bool(record.correct), record.audit)
