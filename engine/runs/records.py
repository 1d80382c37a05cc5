"""Per-question records. They are the truth of a run: scores and resume are derived from them."""

from typing import NamedTuple

import msgspec

from ..data.question import Question
from ..data.sets import QuestionSet
from ..metrics import AnswerScores
from ..types import Alternative, Answer

_NO_PREDICTION = AnswerScores(0.0, 0.0, 0.0)


class Predicted(NamedTuple):
    """An answer that was made elsewhere, with its no-answer score."""

    text: str
    best_answer: str
    no_answer_score: float


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One line of `records.jsonl`. What the reader's `Answer` gives is null for scored predictions."""

    set: str
    id: str
    question: str
    context: str  # its key in contexts.jsonl
    answers: tuple[str, ...]
    prediction: str | None  # null where a prediction file had none
    em: float | None  # null where there is no gold answer
    f1: float | None
    confidence: float | None = None
    margin: float | None = None
    start: int | None = None
    end: int | None = None
    tokens: int | None = None
    windows: int | None = None
    truncated: bool | None = None
    question_cut: bool | None = None
    cut_at: int | None = None
    hit_cap: bool | None = None
    rechecked: bool | None = None
    best_answer: str | None = None
    no_answer_score: float | None = None
    passage: str | int | None = None
    alternatives: tuple[Alternative, ...] = ()
    unanswerable: bool = False  # its `answers` are then empty, as they are where there is no gold answer
    contains: float | None = None
    answer_in_context: bool | None = None  # only of passages, and with a gold answer
    extra: dict[str, str] = msgspec.field(default_factory=dict)


GivenAnswer = Answer | Predicted | str | None


def make_record(source: QuestionSet, question: Question, context_key: str, answer: GivenAnswer) -> Record:
    if isinstance(answer, Answer):
        details = msgspec.structs.asdict(answer)
    else:
        details = answer._asdict() if isinstance(answer, Predicted) else {"text": answer}
    if source.no_answer:
        texts = {key: details.get(key) for key in ("text", "best_answer")}
        details |= {key: "" for key, text in texts.items() if text and text.strip() in source.no_answer}
    prediction = details.pop("text")
    em = f1 = contains = in_context = None
    if question.has_gold:
        em, f1, contains = _NO_PREDICTION if prediction is None else source.rule.score(prediction, question.answers)
    if question.passages and question.answers:
        in_context = source.rule.any_holds(question.passage_texts, question.answers)
    return Record(
        set=source.name,
        id=question.id,
        question=question.text,
        context=context_key,
        answers=question.answers,
        prediction=prediction,
        em=em,
        f1=f1,
        unanswerable=question.unanswerable,
        contains=contains,
        answer_in_context=in_context,
        extra=question.extra or {},
        **details,
    )
