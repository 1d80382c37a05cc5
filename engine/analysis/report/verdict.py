"""Which reader to choose: the best, and the fastest that is surely about as good."""

from dataclasses import dataclass

import numpy as np

from ..bootstrap import LEVEL, MIN_CONTEXTS, holm, macro_average, resample
from ..compare import caveats
from ..panel import Entrant, Panel
from ..tables import Cell, Table

CLOSE = 1.0  # F1 points


@dataclass(frozen=True)
class Standing:
    entrant: Entrant
    f1: float  # the macro average over the questions that all runs have
    interval: tuple[float, float] | None  # of its F1 minus the best's
    behind: bool  # by more than chance
    rate: float | None


@dataclass(frozen=True)
class Verdict:
    standings: list[Standing]  # the best first
    sentences: list[str]
    notes: list[str]

    def table(self) -> Table:
        rows: list[list[Cell]] = []
        for rank, entry in enumerate(self.standings, 1):
            gap = [entry.f1 - self.standings[0].f1, *(entry.interval or (None, None))] if rank > 1 else [None] * 3
            rows.append([str(rank), entry.entrant.label, entry.f1, *gap, entry.rate])
        header = ["Rank", "Run", "F1", "Against the best", f"{LEVEL:.0%} from", "to", "Questions/s"]
        note = "The macro average over the questions that all runs have, with a paired bootstrap over contexts."
        return Table(header, rows, 2, "Ranking", note)


def judge(panel: Panel) -> Verdict:
    untrained = [e for e in panel.entrants if e.results and e.results.untrained]
    entrants = [e for e in panel.entrants if e not in untrained]
    notes = [f"{e.label} is untrained, so it is not ranked." for e in untrained]
    rows = panel.common(entrants) if entrants else {}
    if not rows:
        reason = "the runs share no question with a gold answer" if entrants else "no reader is trained"
        return Verdict([], [f"The data cannot tell which reader to choose: {reason}."], notes)
    f1 = [float(np.mean([entrant.f1[held].mean() for held in rows.values()])) for entrant in entrants]
    ranked = sorted(zip(f1, entrants, strict=True), key=lambda entry: (-entry[0], -(entry[1].rate(rows) or 0)))
    gaps = np.column_stack([entrant.f1 - ranked[0][1].f1 for _, entrant in ranked])
    estimate = macro_average([resample(gaps[held], panel.context_keys[held]) for held in rows.values()])
    p_values = [None, *holm([estimate.p_value(column) for column in range(1, len(ranked))])]
    standings = [
        Standing(entrant, score, estimate.interval(column), p is not None and p < 1 - LEVEL, entrant.rate(rows))
        for column, ((score, entrant), p) in enumerate(zip(ranked, p_values, strict=True))
    ]
    count = sum(map(len, rows.values()))
    basis = f"F1 {standings[0].f1:.2f} on {count:,} questions of {len(rows)} set{'s' * (len(rows) > 1)}"
    return Verdict(standings, _sentences(standings, basis), notes + caveats(entrants, rows))


def _some(standings: list[Standing]) -> str:
    names = "; ".join(entry.entrant.label for entry in standings[:3])
    return names + (f"; and {len(standings) - 3} more" if len(standings) > 3 else "")


def _sentences(standings: list[Standing], basis: str) -> list[str]:
    best, *rest = standings
    name = best.entrant.label
    if not rest:
        return [f"{name} has {basis}.", "With one run there is nothing to choose between."]
    if best.interval is None:
        return [
            f"The data cannot tell which reader is best: a set has under {MIN_CONTEXTS} contexts.",
            f"{name} scores highest, with {basis}. Run more questions, or leave small sets out.",
        ]
    if level := [entry for entry in rest if not entry.behind]:
        first = f"Best: {name}, with {basis}. The data cannot tell it from {_some(level)}."
    else:
        first = f"Best: {name}, with {basis}. Its lead over every other run is more than chance."
    close = [entry for entry in standings if entry.rate and entry.interval and entry.interval[0] >= -CLOSE]
    if not close:
        return [first, f"The data cannot tell which is the fastest within {CLOSE:g} F1 of it: none of those was timed."]
    pick = max(close, key=lambda entry: entry.rate or 0)
    speed = f"{pick.rate:,.1f} questions a second"
    if pick is not best and pick.rate and best.rate:
        speed += f", {pick.rate / best.rate:.2f} times as fast"
    sentences = [first, f"Fastest within {CLOSE:g} F1 of the best: {pick.entrant.label}, at {speed}."]
    faster = [entry for entry in rest if (entry.rate or 0) > (pick.rate or 0)]
    if open_cases := [entry for entry in faster if entry.interval and entry.interval[1] >= -CLOSE]:
        sentences.append(f"Faster still, but the data cannot tell whether within {CLOSE:g} F1: {_some(open_cases)}.")
    return sentences
