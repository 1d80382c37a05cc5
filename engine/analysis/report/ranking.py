"""The runs in the order of their score, each with its gap to the best and with what it costs."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from ...scoring.metrics import METRICS, Metric
from ..aligned import AlignedRuns, Rows, RunScores
from ..compare import caveats
from ..intervals import LEVEL, estimate_means, holm, macro_average
from ..tables import Cell, Table, shown_cost

_ALWAYS_SHOWN: tuple[Metric, ...] = ("correct", "f1", "em")


@dataclass(frozen=True)
class RankedRun:
    member: RunScores
    score: float  # by the metric that decides
    scores: dict[Metric, float]  # each the macro average over the questions that all runs have
    interval: tuple[float, float] | None  # of its score minus the best's
    behind: bool  # by more than chance
    rate: float | None
    latency: tuple[float, float] | None  # of a batch in ms, and the questions in one: the median of its sets'

    @property
    def label(self) -> str:
        return self.member.label

    @property
    def cost(self) -> float | None:
        """Of 1,000 questions, at an endpoint's price."""
        return self._per_question("cost", 1000)

    @property
    def tokens(self) -> tuple[float | None, float | None]:
        """In and out for one question, as an endpoint counts them."""
        return self._per_question("input_tokens"), self._per_question("output_tokens")

    @property
    def price(self) -> float | None:
        """Its `cost`, where a local model counts as free."""
        return 0.0 if self.member.results else self.cost

    def _per_question(self, field: str, times: int = 1) -> float | None:
        sums = [getattr(entry, field) for entry in self.member.sets.values()]
        return None if None in sums else times * sum(sums) / sum(entry.questions for entry in self.member.sets.values())

    @property
    def memory(self) -> float | None:
        return self.member.results.peak_memory_mb if self.member.results else None


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    ranked_runs: list[RankedRun]  # the best first
    rows: Rows
    notes: list[str]
    more_contexts: int | None = None  # that would settle the lead over the closest run that is not surely behind

    @property
    def pooled(self) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *self.rows.values()])

    def table(self) -> Table:
        beside: list[Metric] = [metric for metric in _ALWAYS_SHOWN if metric != self.metric]
        rows: list[list[Cell]] = []
        for rank, run in enumerate(self.ranked_runs, 1):
            gap = [run.score - self.ranked_runs[0].score, *(run.interval or (None, None))] if rank > 1 else [None] * 3
            cost = [
                run.rate,
                *(run.latency or (None, None)),
                run.memory and round(run.memory),
                *run.tokens,
                shown_cost(run.cost),
            ]
            rows.append([str(rank), run.label, run.score, *gap, *(run.scores[metric] for metric in beside), *cost])
        header = ["Rank", "Run", METRICS[self.metric], "Against the best", f"{LEVEL:.0%} from", "to"]
        header += [
            *(METRICS[metric] for metric in beside),
            "Questions/s",
            "Batch ms",
            "Batch size",
            "Peak MB",
            "Tokens in",
            "Tokens out",
            "Cost of 1,000",
        ]
        note = "The macro average over the questions that all runs have, with intervals that count contexts."
        return Table(header, rows, 2, "Ranking", note)


def stated(metric: Metric, score: float) -> str:
    return f"{score:.2f}% correct" if metric == "correct" else f"{METRICS[metric]} {score:.2f}"


def points(metric: Metric, gap: str) -> str:
    """A difference of two scores, with its unit."""
    return f"{gap} {METRICS[metric]}" if metric in ("f1", "em") else f"{gap} point{'s' * (gap != '1')}"


def rank_runs(aligned: AlignedRuns, metric: Metric) -> Ranking:
    untrained = [e for e in aligned.members if e.results and e.results.untrained]
    members = [e for e in aligned.members if e not in untrained]
    notes = aligned.notes + [f"{e.label} is untrained, so it is not ranked." for e in untrained]
    rows = aligned.common(members) if members else {}
    if not rows:
        return Ranking(metric, [], rows, notes)
    alone = {member: ranked_on(member, rows, metric) for member in members}
    ranked = sorted(members, key=lambda member: (-round(alone[member].score, 9), -(alone[member].rate or 0)))
    if any(member.run.results.stopped_early for member in members):
        return Ranking(metric, [alone[member] for member in ranked], rows, notes + caveats(aligned, members, rows))
    gaps = np.column_stack([getattr(member, metric) - getattr(ranked[0], metric) for member in ranked])
    estimate = macro_average([estimate_means(gaps[held], aligned.context_keys[held]) for held in rows.values()])
    p_values = [None, *holm([estimate.p_value(column) for column in range(1, len(ranked))])]
    behind = [p is not None and p < 1 - LEVEL for p in p_values]
    ranked_runs = [
        replace(alone[e], interval=estimate.interval(column), behind=behind[column]) for column, e in enumerate(ranked)
    ]
    level = [column for column in range(1, len(ranked)) if not behind[column]]
    more = estimate.more_contexts(level[0], len(ranked) - 1) if level else None
    return Ranking(metric, ranked_runs, rows, notes + caveats(aligned, members, rows), more)


def ranked_on(member: RunScores, rows: Rows, metric: Metric) -> RankedRun:
    """On its own, with no gap to another."""
    scores = {m: float(np.mean([getattr(member, m)[held].mean() for held in rows.values()])) for m in METRICS}
    return RankedRun(member, scores[metric], scores, None, False, *_speed(member, rows))


def _speed(member: RunScores, rows: Rows) -> tuple[float | None, tuple[float, float] | None]:
    rate = member.rate(rows)
    sets = [member.timed[name] for name in rows] if rate else []
    batches = [(entry.latency_ms.p50, entry.mean_batch_size) for entry in sets]
    if timed := [(ms, size) for ms, size in batches if ms and size]:
        return rate, (median(ms for ms, _ in timed), median(size for _, size in timed))
    return rate, None
