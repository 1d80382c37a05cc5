"""The options that shape answers: as the user gives them, and as they apply to one reader."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from ..utils.errors import InputError
from .template import Template

Length = int | Literal["full"]
SpanScore = Literal["logit", "prob"]

DEFAULT_LENGTH = 512
MIN_LENGTH = 16
QUESTION_TOKENS = 128
OVERLAP = 128
SPAN_TOKENS = 30
GENERATED_TOKENS = 16
MAX_GENERATED_TOKENS = 64  # what the decoder's cache holds


class Settings(msgspec.Struct, frozen=True):
    """Every value is settled. `overlap` and `span_score` are None for a generative reader."""

    length: int
    max_answer_tokens: int
    template: str
    overlap: int | None
    span_score: SpanScore | None
    restore_text: bool = False  # never for an extractive reader, whose answers are the context's own text


@dataclass(frozen=True)
class AnswerOptions:
    """None stands for the reader's default. What is wrong for every reader is refused at once."""

    length: Length = DEFAULT_LENGTH
    max_answer_tokens: int | None = None
    overlap: int | None = None
    span_score: SpanScore | None = None
    template: str | None = None
    restore_text: bool = False

    def __post_init__(self) -> None:
        if self.length != "full" and not (isinstance(self.length, int) and self.length >= MIN_LENGTH):
            raise InputError(f"--length {self.length} is impossible. Give full, or {MIN_LENGTH} tokens or more.")
        if self.max_answer_tokens is not None and self.max_answer_tokens < 1:
            raise InputError(f"--max-answer-tokens {self.max_answer_tokens} allows no answer. Give 1 or more.")
        if self.overlap is not None and self.overlap < 0:
            raise InputError(f"--overlap {self.overlap} would skip text. Give 0 or more.")
        if self.span_score not in (None, "logit", "prob"):
            raise InputError(f"--span-score {self.span_score} is unknown. Give logit or prob.")
        if self.template is not None:
            Template.parse(self.template)
