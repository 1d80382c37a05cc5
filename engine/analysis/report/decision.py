"""Which reader to choose, what it costs, and where it is weak."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..aligned import AlignedRuns, RunScores
from ..causes import CAUSES, Cause
from ..intervals import LEVEL, estimate_means, holm
from .errors import RunErrors
from .ranking import RankedRun, Ranking

CLOSE = 1.0  # F1 points
_LEAST_QUESTIONS = 10  # of a part that is named


class Figure(NamedTuple):
    """One of the chosen run's, beside its rival's."""

    name: str
    value: str
    rival: str | None


@dataclass(frozen=True)
class Decision:
    headline: str
    reasons: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    weaknesses: list[str] = field(default_factory=list)
    chosen: RankedRun | None = None
    rival: RankedRun | None = None

    @property
    def sentences(self) -> list[str]:
        rival = self.rival.label if self.rival else ""
        costs = [
            f"{f.name}: {f.value}" + f", against {f.rival} for {rival}" * bool(f.rival) + "." for f in self.figures[1:]
        ]
        return [self.headline, *self.reasons, *costs, *self.weaknesses]


def decide(
    aligned: AlignedRuns, ranking: Ranking, parts: Mapping[str, np.ndarray], errors: list[RunErrors]
) -> Decision:
    """The fastest run that is surely within `CLOSE` of the best. `parts` are groups of questions, by their wording."""
    if not ranking.ranked_runs:
        return _undecided(aligned)
    best, *rest = runs = ranking.ranked_runs
    close = [run for run in runs if run.rate and best.rate and run.interval and run.interval[0] >= -CLOSE]
    chosen = max(close, key=lambda run: run.rate or 0, default=best)
    rival = best if chosen is not best else next(iter(rest), None)
    count, sets = sum(map(len, ranking.rows.values())), len(ranking.rows)
    basis = f"F1 {chosen.f1:.2f} on {count:,} question{'s' * (count > 1)}" + f" of {sets} sets" * (sets > 1)
    if rival:
        headline, *reasons = _verdict(chosen, rival, runs, basis)
    else:
        headline, reasons = f"{chosen.label} has {basis}.", ["With one run there is nothing to choose between."]
    if more := int(np.logical_or.reduce([~np.isnan(run.member.f1) for run in runs]).sum()) - count:
        reasons.append(f"Only the questions that all runs have are counted, which leaves out {more:,}.")
    timed = [chosen.member.timed[name] for name in ranking.rows if name in chosen.member.timed]
    if any(entry.seen_in_training + entry.seen_in_dev for entry in timed):
        reasons.append("It saw some of these questions in training, so check it on others before you rely on this.")
    own = errors[aligned.members.index(chosen.member)].causes
    causes = Counter(cause for rows in ranking.rows.values() for row in rows.tolist() if (cause := own[row]))
    weaknesses = [*_weakest(chosen, parts, causes), *_beaten(aligned, chosen, runs, parts)]
    return Decision(headline, reasons, list(_figures(chosen, rival)), weaknesses, chosen, rival)


def _undecided(aligned: AlignedRuns) -> Decision:
    start = "The data cannot tell which reader to choose"
    if not (trained := [member for member in aligned.members if not (member.results and member.results.untrained)]):
        return Decision(f"{start}: no reader is trained.")
    if unscored := [member for member in trained if not aligned.common([member])]:
        return Decision(f"{start}: the questions of {_some(unscored)} have no gold answers.")
    groups: list[list[RunScores]] = []
    for member in trained:
        if group := next((group for group in groups if aligned.common([*group, member])), None):
            group.append(member)
        else:
            groups.append([member])
    reasons = [
        "Two questions are the same only if their context or passages, and their gold answers, are the same too.",
        f"Make a report of each group on its own: {' and '.join(f'({_some(group)})' for group in groups)}.",
    ]
    return Decision(f"{start}: no question is in all of the runs.", reasons)


def _some(runs: Sequence[RankedRun | RunScores]) -> str:
    return "; ".join(run.label for run in runs[:3]) + f"; and {len(runs) - 3} more" * (len(runs) > 3)


def _verdict(chosen: RankedRun, rival: RankedRun, runs: list[RankedRun], basis: str) -> Iterator[str]:
    best, lower = runs[0], rival if chosen is runs[0] else chosen
    tied = f"{best.f1 - lower.f1:.2f}" == "0.00"
    if lower.interval is None:
        if tied:
            yield f"{chosen.label} and {rival.label} tie, with {basis}."
        else:
            yield f"{best.label} scores highest, with {basis}."
            yield f"It leads {rival.label} by {best.f1 - rival.f1:.2f} F1."
        yield "The questions are all on one context, so that may be chance. Add questions on other contexts."
        return
    gap = f"{best.f1 - lower.f1:.2f} F1 ({LEVEL:.0%} interval {-lower.interval[1]:z.2f} to {-lower.interval[0]:z.2f})"
    level = [run for run in runs[1:] if not run.behind]
    lead = f"ties with {rival.label}, with a gap of {gap}" if tied else f"leads {rival.label} by {gap}"
    no_loss = all(
        run.rate and run.rate < (chosen.rate or 0) and run.interval and run.interval[1] <= CLOSE for run in level
    )
    if chosen is not best and chosen.rate and best.rate:
        yield f"Choose {chosen.label}."
        yield f"It has {basis}, and is {chosen.rate / best.rate:.2f} times as fast as {best.label}."
        yield f"{best.label} scores highest, and leads it by only {gap}."
    elif not level:
        yield f"Choose {chosen.label}."
        yield f"It has {basis}, and leads {rival.label} by {gap}."
        yield (
            "That lead is more than chance." if len(runs) == 2 else "Its lead over every other run is more than chance."
        )
    elif no_loss and chosen.rate and (next_rate := max(run.rate or 0 for run in level)):
        yield f"Choose {chosen.label}."
        yield f"It has {basis}, and {lead}."
        yield f"It is {'at least ' * (len(level) > 1)}{chosen.rate / next_rate:.2f} times as fast as {_some(level)}."
        yield f"No run is likely to be more than {CLOSE:g} F1 better."
    else:
        yield f"Choose {chosen.label} for now."
        yield f"It has {basis}, and {lead}."
        yield f"The data cannot yet tell it from {_some(level)}."
    faster = [run for run in runs if chosen.rate and (run.rate or 0) > chosen.rate]
    if open_cases := [run for run in faster if run.interval and run.interval[1] >= -CLOSE]:
        yield f"Faster, and perhaps within {CLOSE:g} F1 of the best: {_some(open_cases)}."


def _figures(chosen: RankedRun, rival: RankedRun | None) -> Iterator[Figure]:
    def texts(run: RankedRun | None) -> dict[str, str]:
        found = {"F1": f"{run.f1:.2f}"} if run else {}
        if run and run.rate:
            found["Speed"] = f"{run.rate:,.{1 if run.rate >= 1 else 2}f} questions/s"
        if run and run.latency:
            ms, size = run.latency
            found["Latency"] = f"{ms:,.0f} ms " + (
                "a window" if size < 0.95 else "a question" if size < 1.5 else f"for {size:,.0f} at once"
            )
        if run and run.memory is not None:
            found["Peak memory"] = f"{run.memory:,.0f} MB"
        return found

    theirs = texts(rival)
    return (Figure(name, value, theirs.get(name)) for name, value in texts(chosen).items())


def _named(parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: rows for name, rows in parts.items() if len(rows) >= _LEAST_QUESTIONS}


def _weakest(chosen: RankedRun, parts: Mapping[str, np.ndarray], causes: Counter[Cause]) -> Iterator[str]:
    scores = {name: float(chosen.member.f1[rows].mean()) for name, rows in _named(parts).items()}
    if scores and (lowest := min(scores.values())) < max(scores.values()):
        name = min(scores, key=scores.__getitem__)
        yield f"It is weakest on {name}, with F1 {lowest:.2f} on {len(parts[name]):,} questions."
    for cause, count in causes.most_common(1):
        yield f"Its most common error, {count:,} of {causes.total():,}: {CAUSES[cause].lower()}."


def _beaten(
    aligned: AlignedRuns, chosen: RankedRun, runs: list[RankedRun], parts: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """Each other run is tested on each part, and Holm's correction is over all of those tests."""
    others, named = [run for run in runs if run is not chosen], _named(parts)
    if not (others and named):
        return
    gaps, tests = np.column_stack([run.member.f1 - chosen.member.f1 for run in others]), []
    for name, rows in named.items():
        estimate = estimate_means(gaps[rows], aligned.context_keys[rows])
        tests += [(float(estimate.mean[n]), name, run.label, estimate.p_value(n)) for n, run in enumerate(others)]
    adjusted = zip(tests, holm([p for *_, p in tests]), strict=True)
    wins = sorted(((p is not None and p < 1 - LEVEL, *test[:3]) for test, p in adjusted if test[0] > 0), reverse=True)
    if not wins:
        size = f" that has {_LEAST_QUESTIONS} questions or more" * (len(named) < len(parts))
        yield f"No other run scores higher on any part of the data{size}."
    for significant, gap, name, label in [win for win in wins if win[0]][:3] or wins[:1]:
        yield f"{label} beats it on {name} by {gap:.2f} F1, which {'is more than' if significant else 'may be'} chance."
