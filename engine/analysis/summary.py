"""One run's results as a table, with what a reader of it has to know."""

from collections.abc import Iterator

import msgspec

from ..runs.results import Average, Results, SetResult
from .tables import Cell, Table, shown_cost

_COUNTS = {
    "windowed": "read through several windows",
    "truncated": "lost the end of their context",
    "questions_cut": "too long, and were cut",
    "blank_contexts": "had a blank context",
    "hit_cap": "reached --max-answer-tokens",
}
FURTHER_FIGURES = ("Answer in context", "Answerable", "Their EM", "Their F1", "Unanswerable", "Abstained", "Best F1")
_INT8_SAVES = 0.15  # of int16's time, for T5 on Zen 5. Each close call spends that time in full.


def further_figures(entry: SetResult) -> list[Cell]:
    """Those that only some sets have, under `FURTHER_FIGURES`."""
    has_answer = msgspec.structs.astuple(entry.has_answer)[:3] if entry.has_answer else [None] * 3
    no_answer = [entry.no_answer.questions, entry.no_answer.f1] if entry.no_answer else [None] * 2
    return [entry.answer_in_context, *has_answer, *no_answer, entry.best_f1]


def summary_blocks(results: Results) -> list[str | Table]:
    if not results.versions:
        return [*_tables(results, 6, {}), *_set_notes(results)]
    speeds = {name: _speed_cells(entry) for name, entry in results.sets.items()}
    totals = {text: sum(getattr(entry, count) for entry in results.sets.values()) for count, text in _COUNTS.items()}
    counts = "; ".join(f"{total:,} {text}" for text, total in totals.items() if total)
    body: list[str | Table] = [*_tables(results, 2, speeds), *_set_notes(results), *_seen_notes(results)]
    body += [f"Questions: {counts}."] * bool(counts)
    if stored := sum(entry.stored for entry in results.sets.values()):
        body.append(
            f"{stored:,} answers were reused, with the speed at which they were computed. To time anew: --fresh"
        )
    if results.settings:
        return [_heading(results), *body, *_runtime_notes(results)]
    return (
        [f"{results.reader}, at {results.endpoint}", *body, *_spend(results), "Latency is a request's."]
        if results.endpoint
        else [f"{results.reader}, a Python function", *body, "Latency is a batch's."]
    )


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def _speed_cells(entry: SetResult) -> list[str]:
    latencies = (_number(ms, 0 if (ms or 0) >= 10 else 1) for ms in msgspec.structs.astuple(entry.latency_ms))
    return [_number(entry.questions_per_s, 1), *latencies, _number(entry.mean_batch_size, 1)]


def _tables(results: Results, digits: int, speeds: dict[str, list[str]]) -> Iterator[Table]:
    def scores(entry: SetResult | Average) -> list[str]:
        return [_number(score, digits) for score in (entry.correct, entry.em, entry.f1)]

    more = ["Q/s", "p50 ms", "p95 ms", "p99 ms", "Batch"] if speeds else []
    rows: list[list[Cell]] = [
        [name + " *" * s.partial, s.questions, *scores(s), *speeds.get(name, ())] for name, s in results.sets.items()
    ]
    averages: list[list[Cell]] = [
        [f"{label} average", f"{a.sets} of 6 sets", *scores(a), *[""] * len(more)]
        for label, a in (("In-domain", results.averages.in_domain), ("Out-of-domain", results.averages.out_of_domain))
        if a.sets
    ]
    yield Table(["Set", "Questions", "Correct", "EM", "F1", *more], rows + averages, totals=len(averages))
    figures = {name: further_figures(entry) for name, entry in results.sets.items()}
    further: list[list[Cell]] = [
        [name, *(_number(cell, digits) if isinstance(cell, float) else cell for cell in cells)]
        for name, cells in figures.items()
        if any(cell is not None for cell in cells)
    ]
    if further:
        yield Table(["Set", *FURTHER_FIGURES], further).without_empty_columns()


def _heading(results: Results) -> str:
    length = f"{results.length}" + f" ({results.effective_length:,} tokens)" * (
        results.length != results.effective_length
    )
    name, restored = results.reader + " (UNTRAINED)" * results.untrained, ", with text restored"
    runtime = f"{results.backend} on {results.device} in {results.precision}"
    return f"{name} at length {length}, {runtime}{restored * bool(results.settings and results.settings.restore_text)}"


def _set_notes(results: Results) -> Iterator[str]:
    if any(scores.partial for scores in results.sets.values()):
        yield "* Part of the set: not comparable with published scores."
    if shares := [f"{name} {s.contains:.2f}%" for name, s in results.sets.items() if s.contains is not None]:
        yield f"The prediction contains a gold answer: {', '.join(shares)}."
    judged, unjudged, labelled = (
        sum(getattr(s, n) for s in results.sets.values()) for n in ("judged", "unjudged", "labelled")
    )
    if results.judge:
        yield (
            f"The judge {results.judge} gave {judged:,} verdicts."
            + f" It gave none on {unjudged:,} answers, which keep the rules'." * bool(unjudged)
        )
    if labelled:
        yield f"People gave {labelled:,} verdicts."
    if results.stopped_early:
        yield "A race stopped this run, so its scores are those of a sample."
    if results.language:
        yield f"Scored by the rule for the language {results.language}."
    if results.passages:
        yield f"At most {results.passages:,} of a question's passages were read."
    for name, scores in results.sets.items():
        if scores.no_answer:
            yield f"{name} has unanswerable questions, so it is scored by SQuAD 2.0's rule."
        if (threshold := scores.no_answer_threshold) is not None:
            yield f"{name}: the answer is empty where the no-answer score is above the threshold {threshold:.10g}."
        if scores.best_f1_threshold is not None:
            yield (
                f"{name}: the best F1 is at the threshold {scores.best_f1_threshold:.6f}, which is fitted to these "
                "questions. qaeval threshold says what to expect on new ones."
            )
        if scores.missing:
            yield f"{name}: {scores.missing:,} questions have no prediction, and score 0."
        if unscored := scores.questions - scores.scored:
            yield f"{name}: {unscored:,} questions have no gold answer, and are not scored."


def _seen_notes(results: Results) -> Iterator[str]:
    for name, entry in results.sets.items():
        if count := entry.seen_in_training:
            yield f"! {name}: {count:,} questions were used to train this reader. Reports and checks leave them out."
        if count := entry.seen_in_dev:
            yield f"! {name}: {count:,} questions were used to choose the checkpoint of this reader, which they favour."


def _spend(results: Results) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [name, s.input_tokens, s.output_tokens, shown_cost(s.cost)] for name, s in results.sets.items()
    ]
    if len((table := Table(["Set", "Input tokens", "Output tokens", "Cost"], rows).without_empty_columns()).header) > 1:
        yield table


def _runtime_notes(results: Results) -> Iterator[str]:
    if results.unchecked:
        yield "Nothing was checked again in fp32, so some answers may differ from that precision's."
    if results.precision == "int8" and (share := results.rechecked_share or 0) > _INT8_SAVES:
        yield f"{share:.0%} of the answers were close calls, so int8 gains little or is slower. Use int16."
    setup = ", ".join(f"{step.replace('_', '-')} {seconds:.1f} s" for step, seconds in results.setup_seconds.items())
    memory = "" if results.peak_memory_mb is None else f" Peak memory: {results.peak_memory_mb:,.0f} MB."
    yield "Latency is a batch's." + f" Not timed: {setup}." * bool(setup) + memory
