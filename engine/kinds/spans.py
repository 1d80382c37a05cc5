"""Turns the best spans of a question's windows into its answer."""

from collections.abc import Sequence

from ..text.settings import SpanScore
from ..text.windows import Prepared
from ..types import Answer
from .kind import make_answer

WindowSpan = tuple[int, int, float, float, float]  # one row of `Spans`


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
    return make_answer(prepared, prepared.context.text[start:end], log_probability, margin, hit_cap, (start, end))
