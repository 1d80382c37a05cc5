"""Turns the best spans of a question's windows into its answer."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..artifacts.folder import Calibration
from ..backends.search import ranked_spans
from ..text.settings import Settings
from ..text.tokenizer import Tokenizer
from ..text.windows import Prepared
from ..types import Alternative, Answer, WindowSpan
from ..utils.errors import InputError, flag
from .kind import confidence, make_answer

NULL_SAFETY = 2  # two rival spans often share a token, and so an error. The null token shares none with the best span.


class _Span(NamedTuple):
    rank: float  # its score or its log probability, whichever windows compete by
    tokens: tuple[int, int, int]  # which context, and the first and last token in it
    score: float
    log_probability: float
    margin: float = 0.0  # of a window's best span, over its second best


class _Found(NamedTuple):
    """A span as the user gets it."""

    text: str
    start: int | None
    end: int | None
    passage: str | int | None


def _best_spans(prepared: Prepared, outputs: Sequence[WindowSpan], settings: Settings) -> list[_Span]:
    """Each window's."""
    spans, by_logit = [], settings.span_score == "logit"
    for window, (start, end, score, margin, log_probability, _) in zip(prepared.windows, outputs, strict=True):
        shift = window.offset - window.context_start
        tokens = window.passage, start + shift, end + shift
        spans.append(_Span(score if by_logit else log_probability, tokens, score, log_probability, margin))
    return spans


def _all_spans(prepared: Prepared, outputs: Sequence[WindowSpan], settings: Settings) -> Iterator[_Span]:
    """Of all windows, the best first."""

    def of_window(number: int) -> Iterator[_Span]:
        window, logits = prepared.windows[number], outputs[number][-1]
        assert logits is not None
        context = logits[window.context_start : window.context_end]
        for start, end, score, log_probability in ranked_spans(context, settings.max_answer_tokens):
            tokens = window.passage, start + window.offset, end + window.offset
            yield _Span(score if settings.span_score == "logit" else log_probability, tokens, score, log_probability)

    return heapq.merge(*map(of_window, range(len(outputs))), key=lambda span: -span.rank)


def _found(prepared: Prepared, span: _Span) -> _Found:
    """In a passage, a place counts from the start of the text. An answer that starts in the title has none."""
    number, first, last = span.tokens
    context = prepared.contexts[number]
    start, end = context.characters(first, last)
    text = context.text[start:end]
    if not prepared.query.passages:
        return _Found(text, start, end, None)
    passage = prepared.query.passages[number]
    title = passage.text_start - passage.start
    return (
        _Found(text, start - title, end - title, passage.id) if start >= title else _Found(text, None, None, passage.id)
    )


def _distinct(prepared: Prepared, spans: Iterator[_Span], taken: str = "") -> Iterator[tuple[_Span, _Found]]:
    """The first span of each text, other than `taken` and the empty one."""
    seen = {"", taken}
    for span in spans:
        if (found := _found(prepared, span)).text not in seen:
            seen.add(found.text)
            yield span, found


def _null_scores(prepared: Prepared, outputs: Sequence[WindowSpan], tokenizer: Tokenizer) -> list[float]:
    """Each window's. There are none with older GPU graphs, or with a tokenizer that adds no special token."""
    scores = []
    for window, (*_, logits) in zip(prepared.windows, outputs, strict=True):
        if logits is None or (position := tokenizer.null_position(window.ids)) is None:
            return []
        scores.append(logits.item(position, 0) + logits.item(position, 1))
    return scores


def close_windows(
    prepared: Prepared,
    outputs: Sequence[WindowSpan],
    tokenizer: Tokenizer,
    settings: Settings,
    threshold: float | None,
    calibration: Calibration,
) -> list[int]:
    """The windows that decide a close call: between two spans, or between the best span and abstaining."""
    spans, reach = _best_spans(prepared, outputs, settings), calibration.reach
    best = max(spans, key=lambda span: span.rank)
    near = {number: span for number, span in enumerate(spans) if span.rank >= best.rank - reach}
    if threshold is not None and (nulls := _null_scores(prepared, outputs, tokenizer)):
        lowest = min(nulls)
        if abs(lowest - best.score - threshold) < NULL_SAFETY * reach:
            return sorted(near.keys() | {number for number, null in enumerate(nulls) if null <= lowest + reach})
    answers = {(_found(prepared, span).text, span.tokens[0]) for span in near.values()}
    close = len(answers) > 1 or any(best.rank - s.rank + s.margin < calibration.threshold for s in near.values())
    return list(near) if close else []


def span_answer(prepared: Prepared, outputs: Sequence[WindowSpan], tokenizer: Tokenizer, settings: Settings) -> Answer:
    """The best of the windows' spans. The earlier window wins a tie."""
    spans, nulls = _best_spans(prepared, outputs, settings), _null_scores(prepared, outputs, tokenizer)
    has_logits = outputs[0][-1] is not None
    if settings.top_k and not has_logits:
        raise InputError(f"This reader's GPU graphs are too old for {flag('top-k')}. Export it again.")
    best = max(spans, key=lambda span: span.rank)
    # A window that found the same span offers its own runner-up as the rival.
    margin = min(best.rank - span.rank + (span.margin if span.tokens == best.tokens else 0) for span in spans)
    found = _found(prepared, best)
    if not found.text and has_logits:  # a span of nothing but space
        best, found = next(_distinct(prepared, _all_spans(prepared, outputs, settings)), (best, found))
    score = min(nulls) - best.score if nulls else None
    alternatives: tuple[Alternative, ...] = ()
    if settings.top_k:
        others = islice(_distinct(prepared, _all_spans(prepared, outputs, settings), found.text), settings.top_k - 1)
        alternatives = tuple(
            Alternative(score=span.rank, confidence=confidence(span.log_probability), **other._asdict())
            for span, other in others
        )
    return make_answer(
        prepared,
        found.text,
        best.log_probability,
        margin,
        start=found.start,
        end=found.end,
        passage=found.passage,
        hit_cap=best.tokens[2] - best.tokens[1] + 1 == settings.max_answer_tokens,
        best_answer=found.text,
        no_answer_score=score,
        alternatives=alternatives,
    )
