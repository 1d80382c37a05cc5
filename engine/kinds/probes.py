"""Stored inputs with transformers' results. Replayed on a backend, they show that it computes the same model."""

from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import PROBES_FILE, Parity, Precision
from ..backends.protocol import FINISHED, Backend, Batch
from ..text.settings import SPAN_TOKENS
from ..text.windows import Window
from ..utils.errors import RunError
from ..utils.storage import Document, read_document
from .greedy import start_generation

# The error allowed in a score, margin or log probability, in logits. A wrong mask or weight moves them by whole
# units. The half-precision values follow from the types' 11 and 8 bits, on logits of up to about 30.
TOLERANCES: dict[Precision, float] = {"fp32": 2e-3, "fp16": 0.3, "bf16": 1.5}
_STEPS = 6


class Probe(msgspec.Struct, frozen=True):
    ids: list[int]
    bounds: tuple[int, int, int]  # context start, context end, first segment
    # One entry for a span, and one for each step of a generation:
    choices: list[list[int]] = []  # start and end, or the token
    values: list[list[float]] = []  # margin, log probability, and a span's score

    @classmethod
    def of(cls, window: Window) -> "Probe":
        return cls(window.ids.tolist(), (window.context_start, window.context_end, window.first_segment))


class Probes(Document, frozen=True, kw_only=True):
    probes: list[Probe]


def run_probes(backend: Backend, card: Card, probes: list[Probe], least_width: int = 0) -> list[Probe]:
    """The probes with this backend's results. A generation that a probe holds is fed back token by token."""
    jobs = []
    waiting = sorted(probes, key=lambda probe: -len(probe.ids))
    while waiting:
        width = backend.limits.width(max(len(waiting[0].ids), least_width))
        # Unequal lengths share a batch, so that padding is put to the test.
        count = min(backend.limits.rows(width), max(1, 1024 // width))
        group, waiting = waiting[:count], waiting[count:]
        batch = Batch.of([Window(np.array(p.ids), *p.bounds) for p in group], width, card.pad_token)
        work = partial(_generations, card=card) if card.generative else _spans
        jobs.append(backend.threads.submit(work, backend, batch, group))
    return [result for job in jobs for result in job.result()]


def _spans(backend: Backend, batch: Batch, probes: list[Probe]) -> list[Probe]:
    rows = zip(*(column.tolist() for column in backend.spans(batch, SPAN_TOKENS)), strict=True)
    return [
        Probe(probe.ids, probe.bounds, [[start, end]], [[margin, log_probability, score]])
        for probe, (start, end, score, margin, log_probability) in zip(probes, rows, strict=True)
    ]


def _generations(backend: Backend, batch: Batch, probes: list[Probe], card: Card) -> list[Probe]:
    results = [Probe(probe.ids, probe.bounds) for probe in probes]
    state, tokens = start_generation(backend, batch, card)
    while (live := np.flatnonzero(tokens != FINISHED)).size:
        step = backend.step(state, tokens.copy())
        for row, token, *values in zip(live, *(column.tolist() for column in step), strict=True):
            probe, result = probes[row], results[row]
            result.choices.append([token])
            result.values.append(values)
            done = len(result.choices)
            steps = _STEPS - len(probe.ids) % 3  # rows end at different steps
            tokens[row] = FINISHED if done == steps else (probe.choices or result.choices)[done - 1][0]
    return results


def check_probes(
    backend: Backend,
    card: Card,
    folder: Path,
    precision: Precision,
    what: str,
    length: int | None = None,
    tolerance: float | None = None,
) -> Parity:
    """Replay a reader folder's probes, and refuse scores that differ, or another choice where the margin is clear.

    `length` is the run's. A probe that is longer than it and than 512 tokens is left out, as a small GPU may have no
    room for it. The shortest probe is also padded into each bucket that the run can use. int8 has no
    `tolerance` of its own, and takes the reader's.
    """
    longest = max(length or card.max_length, 512)
    probes = [probe for probe in read_document(folder / PROBES_FILE, Probes).probes if len(probe.ids) <= longest]
    tolerance, worst = tolerance or TOLERANCES[precision], 0.0
    expected = {tuple(probe.ids): probe for probe in probes}
    results = run_probes(backend, card, probes)
    for bucket in backend.limits.buckets[:-1]:
        if length and bucket < length:
            results += run_probes(backend, card, [min(probes, key=lambda probe: len(probe.ids))], bucket + 1)
    for result in results:
        probe = expected[tuple(result.ids)]
        error = float(np.abs(np.subtract(result.values, probe.values)).max())
        clear = [step for step, values in enumerate(probe.values) if values[0] > 2 * tolerance]
        if not np.isfinite(error):
            fault = "its scores are not finite"
        elif error > tolerance:
            fault = f"its scores are off by {error:.3g}, where {tolerance} is allowed"
        elif any(result.choices[step] != probe.choices[step] for step in clear):
            fault = "it gives another answer"
        else:
            worst = max(worst, error)
            continue
        raise RunError(
            f"{what} of {card.name} does not match transformers: on an input of {len(probe.ids)} tokens {fault}. "
            + ("Please report this." if precision == "fp32" else "Give --precision fp32.")
        )
    return Parity(len(probes), worst, tolerance)
