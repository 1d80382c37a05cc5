"""A reply and its question's gold answers in, a scored record out. A run's figures all follow from its records."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from ..answering.protocol import Details, Reply
from ..data.question import Question
from ..data.sets import QuestionSet
from ..types import ABSTENTION, abstains
from .official import AnswerScores, ScoringRule

_NO_PREDICTION = AnswerScores(0.0, 0.0, 0.0)


class Record(Details, frozen=True, gc=False):
    """One line of `records.jsonl`."""

    set: str
    id: str
    question: str
    context: str  # its key in contexts.jsonl
    answers: tuple[str, ...]
    prediction: str | None  # null where a prediction file had none
    em: float | None  # null where there is no gold answer
    f1: float | None
    contains: float | None = None
    unanswerable: bool = False  # its `answers` are then empty, as they are where there is no gold answer
    answer_in_context: bool | None = None  # only of passages, and with a gold answer
    extra: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def reply(self) -> Reply:
        """As it was before the threshold. One that abstained has lost its place in the context."""
        details = {name: getattr(self, name) for name in Details.__struct_fields__}
        return Reply(self.prediction if self.best_answer is None else self.best_answer, **details)


@dataclass(frozen=True)
class SetScorer:
    source: QuestionSet
    threshold: float | None  # of the no-answer score

    @property
    def rule(self) -> ScoringRule:
        return ScoringRule(self.source.language, self.source.has_unanswerable)

    def records(self, questions: Sequence[Question], contexts: Sequence[str], replies: Sequence[Reply]) -> list[Record]:
        """`contexts` has the key of each question's."""
        rule = self.rule
        return [self._record(*entry, rule) for entry in zip(questions, contexts, replies, strict=True)]

    def _record(self, question: Question, context: str, reply: Reply, rule: ScoringRule) -> Record:
        details = msgspec.structs.asdict(reply)
        if self.threshold is not None and abstains(reply.text, reply.no_answer_score, self.threshold):
            details |= ABSTENTION
        if self.source.no_answer:
            details |= {
                key: ""
                for key in ("text", "best_answer")
                if (text := details[key]) and self.source.means_no_answer(text)
            }
        prediction = details.pop("text")
        em = f1 = contains = in_context = None
        if question.has_gold:
            em, f1, contains = _NO_PREDICTION if prediction is None else rule.score(prediction, question.answers)
        if question.passages and question.answers:
            in_context = rule.any_holds(question.passage_texts, question.answers)
        asked = self.source.name, question.id, question.text, context, question.answers
        return Record(
            *asked, prediction, em, f1, contains, question.unanswerable, in_context, question.extra or {}, **details
        )
