"""Turns what a backend found in a question's windows into its answer."""

import math
from collections.abc import Sequence

import msgspec

from ..backends.contract import MAX_MARGIN
from .greedy import Generated
from .settings import SpanScore
from .text import Text
from .windows import Prepared

WindowSpan = tuple[int, int, float, float, float]  # one row of `Spans`


class Answer(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A reader's answer to one question."""

    text: str
    confidence: float  # its probability, from 0 to 1
    margin: float  # its lead over the next best answer, in logits
    start: int | None = None  # an extractive reader's answer is context[start:end]
    end: int | None = None
    tokens: int  # in all of the question's model inputs, without padding
    windows: int
    truncated: bool  # the end of the context was not read
    question_cut: bool
    hit_cap: bool = False  # the answer has as many tokens as are allowed


def blank_answer(prepared: Prepared) -> Answer:
    return _answer(prepared, "", -math.inf, MAX_MARGIN, hit_cap=False)


def generated_answer(prepared: Prepared, output: Generated, text: Text) -> Answer:
    return _answer(prepared, text.decode(output.tokens), output.log_probability, output.margin, output.hit_cap)


def span_answer(prepared: Prepared, spans: Sequence[WindowSpan], rule: SpanScore, cap: int) -> Answer:
    """The best of the windows' spans. The earlier window wins a tie."""
    ranked = []
    for window, (start, end, score, margin, log_probability) in zip(prepared.windows, spans, strict=True):
        shift = window.offset - window.context_start
        rank = score if rule == "logit" else log_probability
        ranked.append((rank, (start + shift, end + shift), margin, log_probability))
    best, tokens, _, log_probability = max(ranked, key=lambda candidate: candidate[0])
    # A window that found the same span offers its own runner-up as the rival.
    margin = min(best - rank + (gap if found == tokens else 0) for rank, found, gap, _ in ranked)
    start, end = prepared.context.characters(*tokens)
    hit_cap = tokens[1] - tokens[0] + 1 == cap
    return _answer(prepared, prepared.context.text[start:end], log_probability, margin, hit_cap, (start, end))


def _answer(
    prepared: Prepared,
    text: str,
    log_probability: float,
    margin: float,
    hit_cap: bool,
    place: tuple[int, int] | tuple[None, None] = (None, None),
) -> Answer:
    return Answer(
        text=text,
        confidence=math.exp(min(log_probability, 0.0)),  # rounding can leave a certain answer just above 0
        margin=margin,
        start=place[0],
        end=place[1],
        tokens=sum(len(window.ids) for window in prepared.windows),
        windows=len(prepared.windows),
        truncated=prepared.truncated,
        question_cut=prepared.question_cut,
        hit_cap=hit_cap,
    )
