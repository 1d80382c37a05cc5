"""LongRoPE: once a sequence outgrows the length of the model's first training, all its positions get other angles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ...types import LENGTH, Batch
from ..protocol import Backend, CausalBackend, Ends, Forced, Step


def with_long_rope(backend: Backend, short: int | None, marks: bool) -> Backend:
    """`short` is the family's `short_length`."""
    return LongRopeBackend(cast(CausalBackend, backend), short, marks) if short else backend


class LongRopeBackend:
    """An answer that crosses `short` tokens starts again there, with all before it as its prompt, as in transformers.

    With `marks`, a longer prompt's ids are inverted bit by bit. That tells qaeval's layers which angles they get,
    and keeps them from sharing cached keys with a short prompt.
    """

    def __init__(self, backend: CausalBackend, short: int, marks: bool) -> None:
        self._backend, self._short, self._marks = backend, short, marks
        self.threads, self.limits = backend.threads, backend.limits

    def complete(self, batch: Batch, caps: Sequence[int], ends: Ends, forced: Forced = None) -> list[list[Step]]:
        long = batch.lengths > self._short
        given = replace(batch, ids=np.where(np.repeat(long & self._marks, batch.lengths), ~batch.ids, batch.ids))
        room = np.where(long, caps, np.minimum(caps, self._short + 1 - batch.lengths)).tolist()
        results = self._backend.complete(given, room, ends, forced)
        for row, (prompt, steps) in enumerate(zip(batch.split(), results, strict=True)):
            tokens = [token for token, *_ in steps]
            if len(tokens) < caps[row] and not ends(tokens):
                steps += self._continued(prompt, tokens, caps[row], ends, forced[row] if forced else ())
        return results

    def _continued(self, prompt: Batch, tokens: list[int], cap: int, ends: Ends, forced: Sequence[int]) -> list[Step]:
        count, bounds = len(tokens), prompt.bounds.copy()
        bounds[:, LENGTH] += count
        longer = Batch(np.append(prompt.ids, np.array(forced[:count] or tokens, np.int32)), bounds)
        return self.complete(longer, [cap - count], lambda more: ends(tokens + more), [forced[count:]])[0]
