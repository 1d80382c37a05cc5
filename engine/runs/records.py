"""Per-question records. They are the truth of a run: scores and resume are derived from them."""

import msgspec

from ..data.question import Question
from ..metrics import score_answer
from ..types import Answer


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One line of `records.jsonl`. What follows `f1` is the reader's `Answer`, and null for scored predictions."""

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
    hit_cap: bool | None = None
    rechecked: bool | None = None


def make_record(set_name: str, question: Question, context_key: str, answer: Answer | str | None) -> Record:
    details = msgspec.structs.asdict(answer) if isinstance(answer, Answer) else {"text": answer}
    prediction = details.pop("text")
    em: float | None = None
    f1: float | None = None
    if question.answers:
        em, f1 = (0.0, 0.0) if prediction is None else score_answer(prediction, question.answers)
    return Record(
        set=set_name,
        id=question.id,
        question=question.text,
        context=context_key,
        answers=question.answers,
        prediction=prediction,
        em=em,
        f1=f1,
        **details,
    )
