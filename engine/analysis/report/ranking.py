"""Which reader to choose: the best, and the fastest that is surely about as good."""

from dataclasses import dataclass

import numpy as np

from ..aligned import AlignedRuns, RunScores
from ..compare import caveats
from ..intervals import LEVEL, estimate_means, holm, macro_average
from ..tables import Cell, Table

CLOSE = 1.0  # F1 points


@dataclass(frozen=True)
class RankedRun:
    member: RunScores
    f1: float  # the macro average over the questions that all runs have
    interval: tuple[float, float] | None  # of its F1 minus the best's
    behind: bool  # by more than chance
    rate: float | None


@dataclass(frozen=True)
class Ranking:
    ranked_runs: list[RankedRun]  # the best first
    sentences: list[str]
    notes: list[str]

    def table(self) -> Table:
        rows: list[list[Cell]] = []
        for rank, entry in enumerate(self.ranked_runs, 1):
            gap = [entry.f1 - self.ranked_runs[0].f1, *(entry.interval or (None, None))] if rank > 1 else [None] * 3
            rows.append([str(rank), entry.member.label, entry.f1, *gap, entry.rate])
        header = ["Rank", "Run", "F1", "Against the best", f"{LEVEL:.0%} from", "to", "Questions/s"]
        note = "The macro average over the questions that all runs have, with intervals that count contexts."
        return Table(header, rows, 2, "Ranking", note)


def rank_runs(aligned: AlignedRuns) -> Ranking:
    untrained = [e for e in aligned.members if e.results and e.results.untrained]
    members = [e for e in aligned.members if e not in untrained]
    notes = aligned.notes + [f"{e.label} is untrained, so it is not ranked." for e in untrained]
    rows = aligned.common(members) if members else {}
    if not rows:
        reason = "the runs share no question with a gold answer" if members else "no reader is trained"
        return Ranking([], [f"The data cannot tell which reader to choose: {reason}."], notes)
    f1 = [float(np.mean([member.f1[held].mean() for held in rows.values()])) for member in members]
    ranked = sorted(zip(f1, members, strict=True), key=lambda entry: (-entry[0], -(entry[1].rate(rows) or 0)))
    gaps = np.column_stack([member.f1 - ranked[0][1].f1 for _, member in ranked])
    estimate = macro_average([estimate_means(gaps[held], aligned.context_keys[held]) for held in rows.values()])
    p_values = [None, *holm([estimate.p_value(column) for column in range(1, len(ranked))])]
    ranked_runs = [
        RankedRun(member, score, estimate.interval(column), p is not None and p < 1 - LEVEL, member.rate(rows))
        for column, ((score, member), p) in enumerate(zip(ranked, p_values, strict=True))
    ]
    count = sum(map(len, rows.values()))
    basis = f"F1 {ranked_runs[0].f1:.2f} on {count:,} questions of {len(rows)} set{'s' * (len(rows) > 1)}"
    sentences = _sentences(ranked_runs, basis)
    if len(ranked) > 1 and not ranked_runs[1].behind and (more := estimate.more_contexts(1, len(ranked) - 1)):
        notes.append(
            f"If the lead over {ranked[1][1].label} is as it seems, about {more:,} more contexts would settle it."
        )
    return Ranking(ranked_runs, sentences, notes + caveats(members, rows))


def _some(ranked_runs: list[RankedRun]) -> str:
    names = "; ".join(entry.member.label for entry in ranked_runs[:3])
    return names + (f"; and {len(ranked_runs) - 3} more" if len(ranked_runs) > 3 else "")


def _sentences(ranked_runs: list[RankedRun], basis: str) -> list[str]:
    best, *rest = ranked_runs
    name = best.member.label
    if not rest:
        return [f"{name} has {basis}.", "With one run there is nothing to choose between."]
    if best.interval is None:
        return [
            "The data cannot tell which reader is best: the questions are all on one context.",
            f"{name} scores highest, with {basis}. Run more questions.",
        ]
    if level := [entry for entry in rest if not entry.behind]:
        first = f"Best: {name}, with {basis}. The data cannot tell it from {_some(level)}."
    else:
        first = f"Best: {name}, with {basis}. Its lead over every other run is more than chance."
    close = [entry for entry in ranked_runs if entry.rate and entry.interval and entry.interval[0] >= -CLOSE]
    if not close:
        return [first, f"The data cannot tell which is the fastest within {CLOSE:g} F1 of it: none of those was timed."]
    pick = max(close, key=lambda entry: entry.rate or 0)
    speed = f"{pick.rate:,.1f} questions a second"
    if pick is not best and pick.rate and best.rate:
        speed += f", {pick.rate / best.rate:.2f} times as fast"
    sentences = [first, f"Fastest within {CLOSE:g} F1 of the best: {pick.member.label}, at {speed}."]
    faster = [entry for entry in rest if (entry.rate or 0) > (pick.rate or 0)]
    if open_cases := [entry for entry in faster if entry.interval and entry.interval[1] >= -CLOSE]:
        sentences.append(f"Faster still, but the data cannot tell whether within {CLOSE:g} F1: {_some(open_cases)}.")
    return sentences
