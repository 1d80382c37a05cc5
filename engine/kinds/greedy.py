"""The greedy loop. It sees token ids only, and takes no setting from a checkpoint's generation config."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..backends.protocol import Backend, require_finite
from ..types import FINISHED, MAX_MARGIN, Batch


class Generated(msgspec.Struct, frozen=True, gc=False):
    tokens: list[int]  # without the end token
    margin: float  # the smallest gap between the best token and the next, over all steps
    log_probability: float
    hit_cap: bool


def generate(backend: Backend, batch: Batch, end_tokens: Sequence[int], cap: int) -> list[Generated]:
    """Up to `cap` tokens for each row."""
    state, positions, step = backend.prefill(batch)
    written = np.full((cap, batch.rows), FINISHED, np.int32)
    live, margin, log_probability = np.ones(batch.rows, bool), np.full(batch.rows, MAX_MARGIN), np.zeros(batch.rows)
    for count, tokens in enumerate(written):
        require_finite(step.margin, step.log_probability)
        margin[live] = np.minimum(margin[live], step.margin)
        log_probability[live] += step.log_probability
        tokens[live] = np.where(np.isin(step.token, end_tokens), FINISHED, step.token)
        live = tokens != FINISHED
        if count + 1 == cap or not live.any():
            break
        step = backend.decode(state, tokens, positions + count)
    return [
        Generated([token for token in row if token != FINISHED], gap, total, hit_cap=row[-1] != FINISHED)
        for row, gap, total in zip(written.T.tolist(), margin.tolist(), log_probability.tolist(), strict=True)
    ]
