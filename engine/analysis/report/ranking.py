"""The runs in the order of their F1, each with its gap to the best and with what it costs."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from ..aligned import AlignedRuns, Rows, RunScores
from ..compare import caveats
from ..intervals import LEVEL, estimate_means, holm, macro_average
from ..tables import Cell, Table


@dataclass(frozen=True)
class RankedRun:
    member: RunScores
    f1: float  # the macro average over the questions that all runs have
    interval: tuple[float, float] | None  # of its F1 minus the best's
    behind: bool  # by more than chance
    rate: float | None
    latency: tuple[float, float] | None  # of a batch in ms, and the questions in one: the median of its sets'

    @property
    def label(self) -> str:
        return self.member.label

    @property
    def memory(self) -> float | None:
        return self.member.results.peak_memory_mb if self.member.results else None


@dataclass(frozen=True)
class Ranking:
    ranked_runs: list[RankedRun]  # the best first
    rows: Rows
    notes: list[str]

    def table(self) -> Table:
        rows: list[list[Cell]] = []
        for rank, entry in enumerate(self.ranked_runs, 1):
            gap = [entry.f1 - self.ranked_runs[0].f1, *(entry.interval or (None, None))] if rank > 1 else [None] * 3
            cost = [entry.rate, *(entry.latency or (None, None)), entry.memory and round(entry.memory)]
            rows.append([str(rank), entry.label, entry.f1, *gap, *cost])
        header = ["Rank", "Run", "F1", "Against the best", f"{LEVEL:.0%} from", "to", "Questions/s"]
        note = "The macro average over the questions that all runs have, with intervals that count contexts."
        return Table([*header, "Batch ms", "Batch size", "Peak MB"], rows, 2, "Ranking", note)


def rank_runs(aligned: AlignedRuns) -> Ranking:
    untrained = [e for e in aligned.members if e.results and e.results.untrained]
    members = [e for e in aligned.members if e not in untrained]
    notes = aligned.notes + [f"{e.label} is untrained, so it is not ranked." for e in untrained]
    rows = aligned.common(members) if members else {}
    if not rows:
        return Ranking([], rows, notes)
    f1 = [float(np.mean([member.f1[held].mean() for held in rows.values()])) for member in members]
    ranked = sorted(zip(f1, members, strict=True), key=lambda entry: (-entry[0], -(entry[1].rate(rows) or 0)))
    gaps = np.column_stack([member.f1 - ranked[0][1].f1 for _, member in ranked])
    estimate = macro_average([estimate_means(gaps[held], aligned.context_keys[held]) for held in rows.values()])
    p_values = [None, *holm([estimate.p_value(column) for column in range(1, len(ranked))])]
    ranked_runs = [
        RankedRun(member, score, estimate.interval(column), p is not None and p < 1 - LEVEL, *_speed(member, rows))
        for column, ((score, member), p) in enumerate(zip(ranked, p_values, strict=True))
    ]
    if len(ranked) > 1 and not ranked_runs[1].behind and (more := estimate.more_contexts(1, len(ranked) - 1)):
        notes.append(
            f"If the lead over {ranked[1][1].label} is as it seems, about {more:,} more contexts would settle it."
        )
    return Ranking(ranked_runs, rows, notes + caveats(aligned, members, rows))


def _speed(member: RunScores, rows: Rows) -> tuple[float | None, tuple[float, float] | None]:
    rate = member.rate(rows)
    sets = [member.timed[name] for name in rows] if rate else []
    batches = [(entry.latency_ms.p50, entry.mean_batch_size) for entry in sets]
    if timed := [(ms, size) for ms, size in batches if ms and size]:
        return rate, (median(ms for ms, _ in timed), median(size for _, size in timed))
    return rate, None
