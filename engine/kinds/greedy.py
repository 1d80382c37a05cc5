"""The greedy loop. It sees token ids only, and takes no setting from a checkpoint's generation config."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..backends.protocol import CausalBackend, DecodingBackend, Ends, GeneratingBackend, require_finite
from ..types import FINISHED, MAX_MARGIN, Batch, Tokens


class Generated(msgspec.Struct, frozen=True, gc=False):
    tokens: list[int]  # without the end token
    margin: float  # the smallest gap between the best token and the next, over all steps
    log_probability: float
    hit_cap: bool


def complete(backend: CausalBackend, batch: Batch, ends_turn: Ends, cap: int, stops: Ends) -> list[Generated]:
    """On a backend that runs the loop itself, and asks after each token whether the answer ends."""

    def ends(tokens: list[int]) -> bool:
        return ends_turn(tokens) or stops(tokens)

    outputs = []
    for steps in backend.complete(batch, [cap] * batch.rows, ends):
        tokens = [token for token, *_ in steps]
        margin, log_probability = min(step[1] for step in steps), sum(step[2] for step in steps)
        outputs.append(
            Generated(tokens[:-1] if ends_turn(tokens) else tokens, margin, log_probability, not ends(tokens))
        )
    return outputs


def generate(
    backend: DecodingBackend, batch: Batch, end_tokens: Sequence[int], cap: int, stops: Ends | None = None
) -> list[Generated]:
    """Up to `cap` tokens for each row. What follows the token at which it `stops` is dropped, with its scores."""
    if isinstance(backend, GeneratingBackend):
        written = backend.generate(batch, end_tokens, np.full(batch.rows, cap))
        require_finite(written.margin, written.log_probability)
    else:
        written = _step_by_step(backend, batch, end_tokens, cap)
    capped = (written.token[-1] != FINISHED).tolist()
    for row, tokens in enumerate(written.token.T.tolist() if stops else ()):
        for end in range(1, len(tokens) - tokens.count(FINISHED) + 1):
            if stops and stops(tokens[:end]):
                for column, unwritten in zip(written, (FINISHED, MAX_MARGIN, 0), strict=True):
                    column[end:, row] = unwritten
                capped[row] = False
                break
    # Unlike sum, cumsum adds in one order whatever the number of rows.
    margins, totals = written.margin.min(axis=0), written.log_probability.cumsum(axis=0)[-1]
    rows = zip(written.token.T.tolist(), margins.tolist(), totals.tolist(), capped, strict=True)
    return [Generated([token for token in row if token != FINISHED], *figures) for row, *figures in rows]


def _step_by_step(backend: DecodingBackend, batch: Batch, end_tokens: Sequence[int], cap: int) -> Tokens:
    state, positions, step = backend.prefill(batch)
    written, live = Tokens.unwritten(cap, batch.rows), np.ones(batch.rows, bool)
    for count, tokens in enumerate(written.token):
        require_finite(step.margin, step.log_probability)
        written.margin[count, live], written.log_probability[count, live] = step.margin, step.log_probability
        tokens[live] = np.where(np.isin(step.token, end_tokens), FINISHED, step.token)
        live = tokens != FINISHED
        if count + 1 == cap or not live.any():
            break
        step = backend.decode(state, tokens, positions + count)
    return written
