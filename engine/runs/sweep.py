"""One reader's runs at several lengths. An input that is the same at two of them is answered once."""

from collections import defaultdict

from ..types import Answer
from .finished import FinishedRun

_DETAILS = [name for name in Answer.__struct_fields__ if name != "text"]


class Sweep:
    """Its runs differ in nothing but their length."""

    def __init__(self) -> None:
        self._unread: list[tuple[FinishedRun, int]] = []
        self._sets: dict[str, list[tuple[str, Answer, int]]] = defaultdict(list)  # with the length that each ran at

    def add(self, run: FinishedRun, length: int) -> None:
        """It is read once, and only if a later run has work to do."""
        self._unread.append((run, length))

    def answers(self, set_name: str, length: int) -> dict[str, Answer]:
        """Those of the runs so far that hold at `length` too, by question id."""
        while self._unread:
            run, ran_at = self._unread.pop(0)
            for record in run.records():
                answer = Answer(text=record.prediction or "", **{name: getattr(record, name) for name in _DETAILS})
                self._sets[record.set].append((record.id, answer, ran_at))
        return {
            key: answer for key, answer, ran_at in self._sets[set_name] if ran_at == length or _fits(answer, length)
        }


def _fits(answer: Answer, length: int) -> bool:
    return answer.windows <= 1 and not answer.truncated and answer.tokens <= length
