"""Greedy generation with continuous batching: inputs that wait take the rows of answers that have ended."""

from collections.abc import Sequence

import numpy as np

from ...types import FINISHED, Batch, Tokens
from .decoder import STEPS_AT_ONCE, Decoder


def generate_continuously(
    decoder: Decoder,
    batch: Batch,
    prefix: Sequence[int],
    end_tokens: Sequence[int],
    caps: np.ndarray,
    most_rows: int,
    refill: bool,
) -> Tokens:
    """`GeneratingBackend.generate`. Without `refill`, new inputs wait until every row has ended."""
    budget, written = decoder.budget, Tokens.unwritten(int(caps.max()), batch.rows)
    bucket = budget.bucket(budget.width(batch.width))
    capacity, least_width = min(budget.rows[bucket], most_rows or batch.rows), budget.least_width(bucket)
    # For each row in use: its input, its next position, and the token that goes there.
    inputs, positions, tokens = np.zeros((3, 0), np.int64)
    started = 0
    while started < batch.rows or len(inputs):
        running, waiting = len(inputs), batch.rows - started
        # The encoder is slow on a few rows, so it waits for a quarter of them to be free.
        if waiting and (not running or (refill and capacity - running >= min(waiting, max(1, capacity // 4)))):
            width = budget.width(max(int(batch.lengths[started:].max()), least_width))
            count = min(waiting, capacity - running, budget.batch_rows(width))
            decoder.encode(batch.part(started, started + count, least_width), bucket, first=running)
            inputs = np.concatenate((inputs, started + np.arange(count)))
            positions = np.concatenate((positions, np.zeros(count, np.int64)))
            started += count
        fed = np.repeat(np.array(prefix)[:, None], len(inputs), axis=1)
        fed[0, :running] = tokens
        chosen = decoder.run(bucket, batch.lengths[inputs], positions, fed, running, STEPS_AT_ONCE)
        going = _write(written, chosen, inputs, positions - (len(prefix) - 1), caps[inputs], end_tokens)
        kept = _compact(decoder, bucket, going)
        inputs, positions, tokens = inputs[kept], positions[kept] + STEPS_AT_ONCE, chosen.token[-1, kept]
    return written


def _write(
    written: Tokens, chosen: Tokens, inputs: np.ndarray, first: np.ndarray, caps: np.ndarray, end_tokens: Sequence[int]
) -> np.ndarray:
    """Keep the choices that belong to answers, and tell which rows go on. `first` numbers each row's first choice."""
    numbers = first + np.arange(len(chosen.token))[:, None]
    within = (numbers >= 0) & (numbers < caps)
    ends = within & np.isin(chosen.token, end_tokens)
    steps, rows = np.nonzero(within & (ends.cumsum(axis=0) == ends))
    for column, values in zip(written, chosen._replace(token=np.where(ends, FINISHED, chosen.token)), strict=True):
        column[numbers[steps, rows], inputs[rows]] = values[steps, rows]
    return ~ends.any(axis=0) & (numbers[-1] + 1 < caps)


def _compact(decoder: Decoder, bucket: int, going: np.ndarray) -> np.ndarray:
    """Move the last rows that go on into the gaps before them. Gives each row's former number."""
    count = int(going.sum())
    former, gaps = np.arange(count), np.flatnonzero(~going[:count])
    former[gaps] = count + np.flatnonzero(going[count:])
    for gap in gaps.tolist():
        decoder.move(bucket, int(former[gap]), gap)
    return former
