"""Turns what a backend found in a question's windows into its answer."""

import math
from collections.abc import Sequence

import msgspec

from ..backends.protocol import MAX_MARGIN
from ..text.restore import restore_text
from ..text.settings import SpanScore
from ..text.tokenizer import Tokenizer
from ..text.windows import Prepared
from .greedy import Generated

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
    rechecked: bool = False  # it was a close call in int8, so fp32 decided


def blank_answer(prepared: Prepared) -> Answer:
    return _answer(prepared, "", -math.inf, MAX_MARGIN, hit_cap=False)


def generated_answer(prepared: Prepared, output: Generated, text: Tokenizer, restore: bool) -> Answer:
    written = restore_text(output.tokens, prepared.context.text, text) if restore else text.decode(output.tokens)
    return _answer(prepared, written, output.log_probability, output.margin, output.hit_cap)


def _ranked(
    prepared: Prepared, spans: Sequence[WindowSpan], rule: SpanScore
) -> list[tuple[float, tuple[int, int], float, float]]:
    """Each window's rank, first and last token in the context, margin and log probability."""
    ranked = []
    for window, (start, end, score, margin, log_probability) in zip(prepared.windows, spans, strict=True):
        shift = window.offset - window.context_start
        rank = score if rule == "logit" else log_probability
        ranked.append((rank, (start + shift, end + shift), margin, log_probability))
    return ranked


def close_windows(
    prepared: Prepared, spans: Sequence[WindowSpan], rule: SpanScore, threshold: float, reach: float
) -> list[int]:
    """The windows within `reach` of the best, if one has another text or a margin under `threshold`; else none."""
    ranked, context = _ranked(prepared, spans, rule), prepared.context
    best = max(rank for rank, *_ in ranked)
    near = {number: entry for number, entry in enumerate(ranked) if entry[0] >= best - reach}
    texts = {context.text[slice(*context.characters(*tokens))] for _, tokens, _, _ in near.values()}
    close = len(texts) > 1 or any(best - rank + margin < threshold for rank, _, margin, _ in near.values())
    return list(near) if close else []


def span_answer(prepared: Prepared, spans: Sequence[WindowSpan], rule: SpanScore, cap: int) -> Answer:
    """The best of the windows' spans. The earlier window wins a tie."""
    ranked = _ranked(prepared, spans, rule)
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
