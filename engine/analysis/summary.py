"""One run's results as a table, with what a reader of it has to know."""

from collections.abc import Iterator

import msgspec

from ..runs.results import Results, Scores, SetResult, TimedScores
from ..types import QUANTIZED
from .tables import Cell, Table

_COUNTS = {
    "windowed": "read through several windows",
    "truncated": "lost the end of their context",
    "questions_cut": "too long, and were cut",
    "blank_contexts": "had a blank context",
    "hit_cap": "reached --max-answer-tokens",
    "reused": "reused an answer, and are not timed",
}


def summary_blocks(results: Scores) -> list[str | Table]:
    if not isinstance(results, TimedScores):
        return [_table(results, 6, {}), *_set_notes(results)]
    speeds = {name: _speed_cells(entry) for name, entry in results.sets.items()}
    totals = {text: sum(getattr(entry, count) for entry in results.sets.values()) for count, text in _COUNTS.items()}
    counts = "; ".join(f"{total:,} {text}" for text, total in totals.items() if total)
    body: list[str | Table] = [_table(results, 2, speeds), *_set_notes(results), *_seen_notes(results)]
    body += [f"Questions: {counts}."] * bool(counts)
    if isinstance(results, Results):
        return [_heading(results), *body, *_runtime_notes(results)]
    return [f"{results.reader}, a Python function", *body, "Latency is a batch's."]


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def _speed_cells(entry: SetResult) -> list[str]:
    latencies = (_number(ms, 0 if (ms or 0) >= 10 else 1) for ms in msgspec.structs.astuple(entry.latency_ms))
    return [_number(entry.questions_per_s, 1), *latencies, _number(entry.mean_batch_size, 1)]


def _table(results: Scores, digits: int, speeds: dict[str, list[str]]) -> Table:
    more = ["Q/s", "p50 ms", "p95 ms", "p99 ms", "Batch"] if speeds else []
    rows: list[list[Cell]] = [
        [name + " *" * s.partial, s.questions, _number(s.em, digits), _number(s.f1, digits), *speeds.get(name, ())]
        for name, s in results.sets.items()
    ]
    averages: list[list[Cell]] = [
        [f"{label} average", f"{a.sets} of 6 sets", _number(a.em, digits), _number(a.f1, digits), *[""] * len(more)]
        for label, a in (("In-domain", results.averages.in_domain), ("Out-of-domain", results.averages.out_of_domain))
        if a.sets
    ]
    return Table(["Set", "Questions", "EM", "F1", *more], rows + averages, totals=len(averages))


def _heading(results: Results) -> str:
    length = f"{results.length}" + f" ({results.effective_length:,} tokens)" * (
        results.length != results.effective_length
    )
    name, restored = results.reader + " (UNTRAINED)" * results.untrained, ", with text restored"
    runtime = f"{results.backend} on {results.device} in {results.precision}"
    return f"{name} at length {length}, {runtime}{restored * results.settings.restore_text}"


def _set_notes(results: Scores) -> Iterator[str]:
    if any(scores.partial for scores in results.sets.values()):
        yield "* Part of the set: not comparable with published scores."
    for name, scores in results.sets.items():
        if scores.missing:
            yield f"{name}: {scores.missing:,} questions have no prediction, and score 0."
        if unscored := scores.questions - scores.scored:
            yield f"{name}: {unscored:,} questions have no gold answer, and are not scored."


def _seen_notes(results: TimedScores) -> Iterator[str]:
    for name, entry in results.sets.items():
        for count, use in ((entry.seen_in_training, "train"), (entry.seen_in_dev, "choose the checkpoint of")):
            if count:
                yield f"! {name}: {count:,} questions were used to {use} this reader, so its scores are too high."


def _runtime_notes(results: Results) -> Iterator[str]:
    if results.rechecked_share is not None:
        share, threshold = results.rechecked_share, results.recheck_threshold
        exact = "int16 or fp32" if results.precision == "int8" and "kernels" in results.hardware else "fp32"
        yield f"Checked again in {exact}: {share:.1%} of the answers, as close calls (margin under {threshold:.2f})."
    elif results.precision in QUANTIZED:
        yield "Nothing was checked again in fp32, so some answers may differ from that precision's."
    setup = ", ".join(f"{step.replace('_', '-')} {seconds:.1f} s" for step, seconds in results.setup_seconds.items())
    yield f"Latency is a batch's. Not timed: {setup}."
