"""The greedy loop. It sees token ids only, and takes no setting from a checkpoint's generation config."""

from typing import Any

import msgspec
import numpy as np

from ..artifacts.card import Card
from ..backends.protocol import FINISHED, MAX_MARGIN, Backend, Batch, require_finite


class Generated(msgspec.Struct, frozen=True, gc=False):
    tokens: list[int]  # without the end token
    margin: float  # the smallest gap between the best token and the next, over all steps
    log_probability: float
    hit_cap: bool


def start_generation(backend: Backend, batch: Batch, card: Card) -> tuple[Any, np.ndarray]:
    """The state after all but the last token of the card's decoder prefix, and that token for each row."""
    state = backend.begin(batch)
    for token in card.decoder_prefix[:-1]:
        backend.step(state, np.full(batch.rows, token, np.int32))
    return state, np.full(batch.rows, card.decoder_prefix[-1], np.int32)


def generate(backend: Backend, batch: Batch, card: Card, cap: int) -> list[Generated]:
    """Up to `cap` tokens for each row."""
    state, tokens = start_generation(backend, batch, card)
    written = np.full((batch.rows, cap), FINISHED, np.int32)
    margin, log_probability = np.full(batch.rows, MAX_MARGIN), np.zeros(batch.rows)
    for position in range(cap):
        live = tokens != FINISHED
        if not live.any():
            break
        step = backend.step(state, tokens)
        require_finite(step.margin, step.log_probability)
        margin[live] = np.minimum(margin[live], step.margin)
        log_probability[live] += step.log_probability
        tokens = tokens.copy()
        tokens[live] = np.where(np.isin(step.token, card.end_tokens), FINISHED, step.token)
        written[:, position] = tokens
    return [
        Generated([token for token in row if token != FINISHED], gap, total, hit_cap=row[-1] != FINISHED)
        for row, gap, total in zip(written.tolist(), margin.tolist(), log_probability.tolist(), strict=True)
    ]
