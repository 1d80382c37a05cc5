"""A reply and its question's gold answers in, a scored record out. A run's figures all follow from its records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from ..answering.protocol import Details, Reply
from ..data.no_answer import USUAL_TEXTS, is_among
from ..data.query import text_key
from ..data.question import Question
from ..data.sets import QuestionSet
from ..text.replies import final_answer
from ..types import ABSTENTION, abstains
from .correct import Verdict, judge_by_rules
from .official import AnswerScores, ScoringRule

NO_VERDICT = "the judge gave no verdict, so the rules' stands"
_NO_CONTEXT = text_key("")
_NO_PREDICTION = AnswerScores(0.0, 0.0, 0.0), Verdict(False, "no prediction")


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
    correct: float | None = None  # 0 or 100
    judged_by: Literal["rules", "judge", "label"] | None = None
    reason: str | None = None
    language: str | None = None  # by whose rule it is scored; null for MRQA's
    seen: bool = False  # the reader was trained on it
    unanswerable: bool = False  # its `answers` are then empty, as they are where there is no gold answer
    answer_in_context: bool | None = None  # only of passages, and with a gold answer
    extra: dict[str, str] = msgspec.field(default_factory=dict)
    audit: bool = False  # people have labelled some run's answer to it, as one of a random sample
    unlabelled: float | None = None  # where a label has given `correct`: what the rules or the judge gave

    @property
    def cluster(self) -> str:
        """The key of what its outcome is shared with: its context, or where it has none, only its question."""
        return text_key(self.question.strip()) if self.context == _NO_CONTEXT else self.context

    @property
    def scorer_correct(self) -> float:
        return (self.correct if self.unlabelled is None else self.unlabelled) or 0.0

    @property
    def reply(self) -> Reply:
        """As it was before the threshold. One that abstained has lost its place in the context."""
        details = {name: getattr(self, name) for name in Details.__struct_fields__}
        return Reply(self.prediction if self.best_answer is None else self.best_answer, **details)


def by_rules(record: Record, context: str) -> Record:
    """With the rules' verdict, in place of any other."""
    if record.f1 is None:
        return record
    right, reason = _NO_PREDICTION[1]
    if record.prediction is not None:
        right, reason = judge_by_rules(record.question, record.answers, record.prediction, context, record.language)
    return msgspec.structs.replace(record, correct=100.0 * right, judged_by="rules", reason=reason, unlabelled=None)


def rescored(record: Record, context: str, squad2: bool) -> Record:
    """After its prediction has been changed."""
    scores = ScoringRule(record.language, squad2).score(record.prediction or "", record.answers)
    return by_rules(msgspec.structs.replace(record, **scores._asdict()), context)


@dataclass(frozen=True)
class SetScorer:
    source: QuestionSet
    threshold: float | None  # of the no-answer score
    asked: bool = False  # by qaeval, whose prompt may name a word to abstain with, and not made elsewhere

    @property
    def rule(self) -> ScoringRule:
        """That of a question with no language of its own."""
        return ScoringRule(self.source.language, self.source.has_unanswerable)

    def records(
        self, questions: Sequence[Question], contexts: Iterator[str], replies: Sequence[Reply], seen: Iterator[bool]
    ) -> list[Record]:
        """`contexts` gives the key of each question's, and `seen` whether the reader was trained on it."""
        rule, name, entries = self.rule, self.source.name, zip(questions, contexts, replies, seen, strict=False)
        return [self._record(name, rule, *entry) for entry in entries]

    def _record(self, name: str, rule: ScoringRule, question: Question, key: str, reply: Reply, seen: bool) -> Record:
        details, source = msgspec.structs.asdict(reply), self.source
        text = details.pop("text")
        bare = final_answer(text) if text and reply.start is None else text  # a span is the context's own text
        if bare != text and all(final_answer(gold) == gold for gold in question.answers):
            text = bare
        usual = self.asked and source.has_unanswerable and reply.start is None
        if text and ((source.no_answer and source.means_no_answer(text)) or (usual and is_among(text, USUAL_TEXTS))):
            text = ""
        if reply.best_answer is not None:
            details["best_answer"] = text
        if self.threshold is not None and abstains(reply.text, reply.no_answer_score, self.threshold):
            details |= ABSTENTION
            text = details.pop("text")
        if (language := source.language_of(question)) != rule.language:
            rule = rule._replace(language=language)
        scored: tuple[Any, ...] = (None,) * 6
        if question.has_gold:
            scores, (right, reason) = (
                _NO_PREDICTION
                if text is None
                else (
                    rule.score(text, question.answers),
                    judge_by_rules(question.text, question.answers, text, question.context, language),
                )
            )
            scored = *scores, 100.0 * right, "rules", reason
        held = (
            rule.any_holds(question.passage_texts, question.answers) if question.passages and question.answers else None
        )
        asked = name, question.id, question.text, key, question.answers, text
        fields: Any = *asked, *scored, language, seen, question.unanswerable, held, question.extra or {}
        return Record(*fields, **details)
