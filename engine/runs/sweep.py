"""One reader's runs at several lengths. An input that is the same at two of them is answered once."""

from ..types import Answer
from .finished import FinishedRun
from .records import Record

_DETAILS = [name for name in Answer.__struct_fields__ if name != "text"]


class Sweep:
    """Its runs differ in nothing but their length."""

    def __init__(self) -> None:
        self._runs: list[tuple[FinishedRun, int]] = []

    def add(self, run: FinishedRun, length: int) -> None:
        self._runs.append((run, length))

    def answers(self, set_name: str, length: int) -> dict[str, Answer]:
        """Those of the runs so far that hold at `length` too, by question id."""
        return {
            record.id: Answer(text=record.prediction or "", **{name: getattr(record, name) for name in _DETAILS})
            for run, ran_at in self._runs
            for record in run.records()
            if record.set == set_name and (ran_at == length or _fits(record, length))
        }


def _fits(record: Record, length: int) -> bool:
    return (record.windows or 0) <= 1 and not record.truncated and (record.tokens or 0) <= length
