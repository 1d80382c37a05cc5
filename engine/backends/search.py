"""Logits to choices, on the host: the best span of a window, and the next token of each row."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..types import MAX_MARGIN, Batch, Spans, Tokens
from .protocol import require_finite


def best_spans(logits: Iterable[np.ndarray], batch: Batch, cap: int) -> Spans:
    """The best span of at most `cap` context tokens in each window. `logits` gives one [length, 2] array a row."""
    indices, values = np.empty((batch.rows, 2), np.int32), np.empty((batch.rows, 3), np.float32)
    logits = list(logits)
    for row, (window, (_, first, stop, _)) in enumerate(zip(logits, batch.bounds.tolist(), strict=True)):
        context = np.ascontiguousarray(window[first:stop].T)  # [2, tokens]
        require_finite(context)
        scores, width = _band(context, cap)
        best = int(scores.argmax())
        score, scores[best] = scores[best], -np.inf
        start, extent = divmod(best, width)
        indices[row] = first + start, first + start + extent
        values[row] = score, min(score - scores.max(), MAX_MARGIN), score - _log_sum_exp(context).sum()
    return Spans.unpack(indices, values, logits)


def ranked_spans(logits: np.ndarray, cap: int) -> Iterator[tuple[int, int, float, float]]:
    """Every span of a context's logits [tokens, 2], the best first: its tokens, its score and its log probability."""
    scores, width = _band(logits.T, cap)
    total = _log_sum_exp(logits.T).sum()
    for index in np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]:
        start, extent = divmod(int(index), width)
        yield start, start + extent, float(scores[index]), float(scores[index] - total)


def _band(context: np.ndarray, cap: int) -> tuple[np.ndarray, int]:
    """The scores of all spans of `context` [2, tokens], as a flat [start, end - start], and the width of that."""
    width = min(cap, context.shape[1])
    ends = np.concatenate((context[1], np.full(width - 1, -np.inf, np.float32)))
    return (context[0, :, None] + sliding_window_view(ends, width)).ravel(), width


def best_tokens(logits: np.ndarray) -> Tokens:
    """The greedy choice for each row of `logits` [rows, vocabulary], which it overwrites."""
    require_finite(logits)
    rows, tokens = np.arange(len(logits)), logits.argmax(axis=1)
    top = logits[rows, tokens]
    log_probability = top - _log_sum_exp(logits)
    logits[rows, tokens] = -np.inf
    return Tokens(tokens.astype(np.int32), np.minimum(top - logits.max(axis=1), MAX_MARGIN), log_probability)


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    top = logits.max(axis=1)
    # exp is slow where its result is denormal, and such terms add nothing.
    return top + np.log(np.exp(np.maximum(logits - top[:, None], -60)).sum(axis=1))
