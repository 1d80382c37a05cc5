"""Replays a reader's probes on a backend, to show that it computes the same model as transformers."""

from pathlib import Path

import msgspec
import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import PROBES_FILE, Parity
from ..artifacts.probes import Probe, Probes
from ..backends.protocol import Backend
from ..families import get_family
from ..text.tokenizer import stored_tokenizer
from ..types import PRECISIONS, Batch, Precision, Window
from ..utils.errors import RunError, flag
from ..utils.storage import read_document
from . import kind_of

QUICK_PROBES = 2


def run_probes(backend: Backend, card: Card, probes: list[Probe], least_width: int = 0) -> list[Probe]:
    """The probes with this backend's results."""
    jobs = []
    waiting = sorted(probes, key=lambda probe: -len(probe.ids))
    while waiting:
        width = backend.limits.width(max(len(waiting[0].ids), least_width))
        # Unequal lengths share a batch, so that padding is put to the test.
        count = min(backend.limits.rows(width), max(1, 1024 // width))
        group, waiting = waiting[:count], waiting[count:]
        batch = Batch.of([Window(np.array(p.ids), *p.bounds) for p in group], width)
        jobs.append(backend.threads.submit(kind_of(card).probe, backend, batch, group))
    return [result for job in jobs for result in job.result()]


def check_probes(
    backend: Backend,
    card: Card,
    folder: Path,
    precision: Precision,
    what: str,
    length: int | None = None,
    tolerance: float | None = None,
    most: int | None = None,
) -> Parity:
    """Replay a reader folder's probes, and refuse scores that differ, or another choice where the margin is clear.

    `length` is the run's. A probe that is longer than it and than 512 tokens is left out, as a small GPU may have no
    room for it. The shortest probe is also padded into each bucket that the run can use. int8 has no
    `tolerance` of its own, and takes the reader's. With `most`, only that many of the shortest probes are replayed.
    """
    longest = max(length or card.max_length, 512)
    probes = [probe for probe in read_document(folder / PROBES_FILE, Probes).probes if len(probe.ids) <= longest]
    probes = sorted(probes, key=lambda probe: len(probe.ids))[:most]
    if get_family(card.family).ignored_segments_once and not stored_tokenizer(folder).segments:
        probes = [msgspec.structs.replace(probe, bounds=(*probe.bounds[:2], len(probe.ids))) for probe in probes]
    tolerance, worst = tolerance or PRECISIONS[precision].tolerance, 0.0
    expected = {tuple(probe.ids): probe for probe in probes}
    results = run_probes(backend, card, probes)
    results += backend.threads.submit(kind_of(card).probe_unaided, backend, probes).result()
    for bucket in backend.limits.buckets[:-1]:
        if length and bucket < length:
            results += run_probes(backend, card, [min(probes, key=lambda probe: len(probe.ids))], bucket + 1)
    for result in results:
        probe = expected[tuple(result.ids)]
        stored = probe.values[: len(result.values)]
        error = float(np.abs(np.subtract(result.values, stored)).max())
        clear = [step for step, values in enumerate(stored) if values[0] > 2 * tolerance]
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
            + ("Please report this." if precision == "fp32" else f"Give {flag('precision', 'fp32')}.")
        )
    return Parity(len(probes), worst, tolerance)
