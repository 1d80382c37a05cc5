"""The options that shape answers: as the user gives them, and as they apply to one reader."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from ..utils.errors import InputError, flag
from ..utils.options import Options, option, parse_texts
from .template import Template
from .turns import Examples

Length = int | Literal["full"]
SpanScore = Literal["logit", "prob"]

DEFAULT_LENGTH = 512
MIN_LENGTH = 16
QUESTION_TOKENS = 128
OVERLAP = 128
SPAN_TOKENS = 30
GENERATED_TOKENS = 64
CHAT_TOKENS = 128  # chat models often answer in sentences
MAX_GENERATED_TOKENS = 64  # what an encoder-decoder's cache holds
MAX_TOP_K = 100


class Settings(msgspec.Struct, frozen=True):
    """Every value is filled in. `overlap` and `span_score` are None for a generative reader."""

    length: int
    max_answer_tokens: int
    template: str
    overlap: int | None
    span_score: SpanScore | None
    restore_text: bool = False  # never for an extractive reader, whose answers are the context's own text
    no_answer_threshold: float | None = None  # of the scoring. None leaves it to the set.
    top_k: int | None = None
    language: str | None = None  # of the scoring. Only a run's results have it.
    stop: tuple[str, ...] | None = None  # texts at which a generated answer ends
    whole_reply: bool = False  # of a chat model, without its thought. Else a decoder-only model gives its first line.
    system: str | None = None  # these two are a chat model's turns before the question
    examples: Examples | None = None

    @property
    def identity(self) -> dict[str, object]:
        """What shapes answers. Newer settings count only where they are set, so that stored work keeps its own."""
        values = msgspec.structs.asdict(self)
        del values["no_answer_threshold"], values["language"]
        newer = ("top_k", "stop", "whole_reply", "system", "examples")
        return {name: value for name, value in values.items() if name not in newer or value not in (None, False, ())}


def parse_length(value: object) -> Length:
    if str(value).lower() == "full":
        return "full"
    try:
        return int(str(value))
    except ValueError:
        raise InputError(
            f"{flag('length', value)} is not a length. Give 512, 1024, full or a number of tokens."
        ) from None


def threshold_option(default: str) -> Any:
    return option(None, f"Abstain where the no-answer score is above this. Default: {default}.", "X")


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(
            f"{flag('no-answer-threshold', threshold)} is not a finite number. To never abstain, give 1000."
        )


def template_option() -> Any:
    return option(None, "The input, as in 'question: {question} context: {context}'.", "TEXT")


@dataclass(frozen=True)
class AnswerOptions(Options):
    """None stands for the reader's default. What is wrong for every reader is refused at once."""

    length: Length | None = option(
        None,
        "Tokens in one model input. Repeat for several. Default: 512 for an extractive reader, and else full.",
        "N|full",
        parse=parse_length,
        repeat=True,
    )
    max_answer_tokens: int | None = option(
        None,
        "The longest answer. Default: 30 for a span, 64 for generated text (16 for a preset), 128 for a chat model.",
        "N",
    )
    overlap: int | None = option(None, "Tokens that two windows share. Default: 128.", "N")
    span_score: SpanScore | None = option(None, "How windows compete: by summed logits (default), or by probability.")
    template: str | None = template_option()
    restore_text: bool = option(
        False, "Where a generator's vocabulary lacks a character of its answer, take that character from the context."
    )
    no_answer_threshold: float | None = threshold_option("0 for an extractive reader, if a question has no answer")
    top_k: int | None = option(None, "Keep an extractive reader's N best answers, as alternatives.", "N")
    stop: tuple[str, ...] = option(
        (), "End a generated answer before this text. Repeat for several.", "TEXT", parse=parse_texts, repeat=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.length not in (None, "full") and not (isinstance(self.length, int) and self.length >= MIN_LENGTH):
            raise InputError(f"{flag('length', self.length)} is impossible. Give full, or {MIN_LENGTH} tokens or more.")
        if self.max_answer_tokens is not None and self.max_answer_tokens < 1:
            raise InputError(f"{flag('max-answer-tokens', self.max_answer_tokens)} allows no answer. Give 1 or more.")
        if self.overlap is not None and self.overlap < 0:
            raise InputError(f"{flag('overlap', self.overlap)} would skip text. Give 0 or more.")
        if self.top_k is not None and not 1 <= self.top_k <= MAX_TOP_K:
            raise InputError(f"{flag('top-k', self.top_k)} is out of range. Give a number from 1 to {MAX_TOP_K}.")
        if "" in self.stop:
            raise InputError(f"{flag('stop')} is empty, which allows no answer. Give some text, or leave it out.")
        check_threshold(self.no_answer_threshold)
        if self.template is not None:
            Template.parse(self.template)
