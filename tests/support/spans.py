"""Random span problems, and their solution by brute force."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

from qaeval.engine.types import MAX_MARGIN, Batch


@st.composite
def span_cases(draw):
    """Logits [rows, width, 2], their batch and a cap. Half the cases are full of ties."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(1, 3)), draw(st.integers(1, 40))
    logits = (5 * random.standard_normal((rows, width, 2))).astype(np.float32)
    first = random.integers(0, width, rows)
    stop = random.integers(first + 1, width + 1)
    bounds = np.stack([random.integers(stop, width + 1), first, stop, first], axis=1).astype(np.int32)
    batch = Batch(np.zeros(bounds[:, 0].sum(), np.int32), bounds)
    return (logits / 4).round() if draw(st.booleans()) else logits, batch, draw(st.integers(1, 45))


def assert_equals_brute_force(found, logits, batch, cap, first_of_ties=True):
    for row, (_, first, stop, _) in enumerate(batch.bounds.tolist()):
        starts, ends = logits[row].T.tolist()
        spans = [(starts[s] + ends[e], s, e) for s in range(first, stop) for e in range(s, min(s + cap, stop))]
        (score, start, end), *others = sorted(spans, key=lambda span: -span[0])
        if not first_of_ties and (score, found.start[row], found.end[row]) in others:
            start, end = found.start[row], found.end[row]
        total = sum(map(math.exp, starts[first:stop])) * sum(map(math.exp, ends[first:stop]))
        expected = (start, end, score, score - others[0][0] if others else MAX_MARGIN, score - math.log(total))
        assert tuple(column[row] for column in found[:5]) == pytest.approx(expected, abs=1e-4)
