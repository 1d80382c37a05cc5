"""One reader's runs at several lengths. An input that is the same at two of them is answered once."""

from collections import defaultdict
from typing import NamedTuple

from ..text.prompts import Cutter
from ..text.settings import Settings
from ..types import Answer
from .finished import FinishedRun

_DETAILS = [name for name in Answer.__struct_fields__ if name != "text"]


class _Known(NamedTuple):
    id: str
    question: str
    answer: Answer
    settings: Settings


class Sweep:
    """Its runs differ in nothing but their length."""

    def __init__(self) -> None:
        self._unread: list[tuple[FinishedRun, Settings]] = []
        self._sets: dict[str, list[_Known]] = defaultdict(list)

    def add(self, run: FinishedRun, settings: Settings) -> None:
        """It is read once, and only if a later run has work to do."""
        self._unread.append((run, settings))

    def answers(self, set_name: str, cutter: Cutter) -> dict[str, Answer]:
        """Those of the runs so far that hold at the length of `cutter` too, by question id."""
        while self._unread:
            run, settings = self._unread.pop(0)
            for record in run.records():
                if record.best_answer is None:  # the first release did not record all that a later run's records have
                    continue
                answer = Answer(text=record.prediction or "", **{name: getattr(record, name) for name in _DETAILS})
                self._sets[record.set].append(_Known(record.id, record.question, answer, settings))
        return {known.id: known.answer for known in self._sets[set_name] if _holds(known, cutter)}


def _holds(known: _Known, cutter: Cutter) -> bool:
    """Whether the question's model input is the same at both lengths."""
    answer, then, now = known.answer, known.settings, cutter.settings
    if then.length == now.length:
        return True
    if answer.windows > 1 or answer.truncated or answer.tokens > now.length:
        return False
    shorter = min(then.question_tokens, now.question_tokens)
    return then.question_tokens == now.question_tokens or cutter.question_length(known.question) <= shorter
