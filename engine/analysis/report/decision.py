"""Which reader to choose, what it costs, and where it is weak."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...scoring.metrics import METRICS, Metric
from ..aligned import AlignedRuns, RunScores
from ..causes import CAUSES, Cause
from ..intervals import LEVEL, estimate_means, holm
from ..tables import shown_cost
from .errors import RunErrors
from .race import Entry, race_entries, race_reasons
from .ranking import RankedRun, Ranking, points, rank_runs, stated

CLOSE = 1.0  # points
LOW_F1 = 50
_LEAST_QUESTIONS = 10  # of a part that is named


class Figure(NamedTuple):
    """One of the chosen run's, beside its rival's."""

    name: str
    value: str
    rival: str | None
    meaning: str = ""


@dataclass(frozen=True)
class Decision:
    headline: str
    reasons: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    weaknesses: list[str] = field(default_factory=list)
    chosen: RankedRun | None = None
    rival: RankedRun | None = None
    other_pick: list[str] = field(default_factory=list)  # what another metric would choose, and why

    @property
    def sentences(self) -> list[str]:
        rival = self.rival.label if self.rival else ""
        costs = [
            f"{f.name}: {f.value}{f', against {f.rival} for {rival}' * bool(f.rival)}. {f.meaning}".strip()
            for f in self.figures[1:]
        ]
        return [self.headline, *self.reasons, *self.other_pick, *costs, *self.weaknesses]


def pick(ranking: Ranking) -> RankedRun:
    """The fastest run that is surely within `CLOSE` of the best."""
    best, *_ = runs = ranking.ranked_runs
    close = [run for run in runs if run.rate and best.rate and run.interval and run.interval[0] >= -CLOSE]
    return max(close, key=lambda run: run.rate or 0, default=best)


def decide(
    aligned: AlignedRuns, ranking: Ranking, parts: Mapping[str, np.ndarray], errors: list[RunErrors]
) -> Decision:
    """`parts` are groups of questions, by their wording."""
    if not ranking.ranked_runs:
        return _undecided(aligned)
    if entries := race_entries(aligned):
        return _raced(aligned, ranking, entries, parts, errors)
    best, *rest = runs = ranking.ranked_runs
    chosen, metric = pick(ranking), ranking.metric
    rival = best if chosen is not best else min(rest, key=lambda run: run.behind, default=None)
    count, sets = len(ranking.pooled), len(ranking.rows)
    basis = f"{stated(metric, chosen.score)} on {count:,} question{'s' * (count > 1)}" + f" of {sets} sets" * (sets > 1)
    if rival:
        headline, *reasons = _verdict(ranking, chosen, rival, basis)
    else:
        headline, reasons = f"{chosen.label} has {basis}.", ["With one run there is nothing to choose between."]
    reasons += _among_ties(runs)
    scored = np.array([~np.isnan(run.member.score) for run in runs])
    if more := int(scored.any(axis=0).sum() - scored.all(axis=0).sum()):
        reasons.append(f"Only the questions that all runs have are counted, which leaves out {more:,}.")
    own = errors[aligned.members.index(chosen.member)].causes
    causes = Counter(cause for row in ranking.pooled.tolist() if (cause := own[row]))
    weaknesses = [*_weakest(chosen, metric, parts, causes), *_beaten(aligned, chosen, runs, parts)]
    figures, other_pick = list(_figures(chosen, rival, metric)), list(_other_pick(aligned, ranking, chosen))
    return Decision(headline, reasons, figures, weaknesses, chosen, rival, other_pick)


def _raced(
    aligned: AlignedRuns,
    ranking: Ranking,
    entries: list[Entry],
    parts: Mapping[str, np.ndarray],
    errors: list[RunErrors],
) -> Decision:
    """The race has made the choice. Where it stopped early, the rivals' scores are of other questions."""
    (chosen, race), (rival, theirs), *_ = entries
    reasons, runs = list(race_reasons(entries)), ranking.ranked_runs
    causes = Counter(cause for cause in errors[aligned.members.index(chosen.member)].causes if cause)
    figures = list(_figures(chosen, rival, race.metric))
    if not race.whole:
        figures[0] = Figure(
            f"{figures[0].name}, of a sample",
            figures[0].value,
            figures[0].rival if theirs.questions == race.questions else None,
        )
        return Decision(
            f"Choose {chosen.label}.", reasons, figures, list(_weakest(chosen, race.metric, {}, causes)), chosen, rival
        )
    chosen = next(run for run in runs if run.member is chosen.member)
    if level := [run for run in runs if run is not chosen and not run.behind and not chosen.behind]:
        reasons.append(f"On other questions like these, {_some(level)} may do better: the gap could be chance.")
    weaknesses = [*_weakest(chosen, race.metric, parts, causes), *_beaten(aligned, chosen, runs, parts)]
    other_pick = list(_other_pick(aligned, ranking, chosen)) if chosen is runs[0] else []
    return Decision(
        f"Choose {chosen.label}.", reasons + _among_ties(runs), figures, weaknesses, chosen, rival, other_pick
    )


def _among_ties(runs: list[RankedRun]) -> list[str]:
    """Where money is at stake."""
    tied = [run for run in runs if run.interval and not run.behind]
    if len(tied) < 2 or all(run.cost is None for run in tied):
        return []
    cheapest = min((run for run in tied if run.price is not None), key=lambda run: run.price or 0)
    cost = "runs locally" if cheapest.cost is None else f"costs {shown_cost(cheapest.cost)} for 1,000 questions"
    fastest = max(tied, key=lambda run: run.rate or 0)
    speed = f" The fastest is {fastest.label}." * bool(fastest.rate)
    among = f"Of the {len(tied)} runs that the data cannot tell apart"
    return [f"{among}, the cheapest is {cheapest.label}, which {cost}.{speed}"]


def _undecided(aligned: AlignedRuns) -> Decision:
    start = "The data cannot tell which reader to choose"
    if not (trained := [member for member in aligned.members if not (member.results and member.results.untrained)]):
        return Decision(f"{start}: no reader is trained.")
    if unscored := [member for member in trained if np.isnan(member.score).all()]:
        return Decision(f"{start}: the questions of {_some(unscored)} have no gold answers.")
    if why := aligned.trained_on(trained):
        return Decision(f"{start}.", [why, "Run the readers on questions that none of them was trained on."])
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


def _verdict(ranking: Ranking, chosen: RankedRun, rival: RankedRun, basis: str) -> Iterator[str]:
    """A gap is called a lead only where it is more than chance."""
    runs, metric = ranking.ranked_runs, ranking.metric
    best, lower = runs[0], rival if chosen is runs[0] else chosen
    size, close = points(metric, f"{best.score - lower.score:z.2f}"), points(metric, f"{CLOSE:g}")
    tied = size.startswith("0.00")
    if lower.interval is None:
        if tied:
            yield f"{chosen.label} and {rival.label} tie, with {basis}."
        else:
            yield f"{best.label} scores highest, with {basis}."
            yield f"That is {size} more than {rival.label}."
        if any(run.member.run.results.stopped_early for run in runs):
            yield "A race stopped these runs early, so that may be chance. qaeval choose --all finishes them."
        else:
            yield "The questions are all on one context, so that may be chance. Add questions on other contexts."
        return
    gap = f"{size} ({LEVEL:.0%} interval {-lower.interval[1]:z.2f} to {-lower.interval[0]:z.2f})"
    level = [run for run in runs[1:] if not run.behind]
    no_loss = all(
        run.rate and run.rate < (chosen.rate or 0) and run.interval and run.interval[1] <= CLOSE for run in level
    )
    if chosen is not best and chosen.rate and best.rate:
        yield f"Choose {chosen.label}."
        yield f"It has {basis}, and is {chosen.rate / best.rate:.2f} times as fast as {best.label}."
        yield f"{best.label} scores highest, but by only {gap}, so speed decides."
    elif not level:
        yield f"Choose {chosen.label}."
        yield f"It has {basis}, and leads {rival.label} by {gap}."
        yield (
            "That lead is more than chance." if len(runs) == 2 else "Its lead over every other run is more than chance."
        )
    elif no_loss and chosen.rate and (next_rate := max(run.rate or 0 for run in level)):
        yield f"Choose {chosen.label}."
        speed = f"{'at least ' * (len(level) > 1)}{chosen.rate / next_rate:.2f} times as fast as {_some(level)}"
        yield f"It has {basis}, and is {speed}."
        yield f"No run is likely to be more than {close} better, so speed decides."
    else:
        yield f"Choose {chosen.label} for now."
        yield f"It has {basis}, and the data cannot yet tell it from {_some(level)}."
        if tied:
            yield f"It ties with {rival.label}."
        elif lower.interval[1] < 0:  # an interval is of one pair, and the test is corrected for all of them
            yield f"Its gap of {size} to {rival.label} may be chance, since {len(runs)} runs are compared."
        else:
            yield f"Its gap of {gap} to {rival.label} may be chance."
        if ranking.more_contexts:
            yield f"If that gap is real, about {ranking.more_contexts:,} more contexts would show it."
    faster = [run for run in runs if chosen.rate and (run.rate or 0) > chosen.rate]
    if open_cases := [run for run in faster if run.interval and run.interval[1] >= -CLOSE]:
        yield f"More questions could change the choice to a faster run, if it is within {close}: {_some(open_cases)}."


def _other_pick(aligned: AlignedRuns, ranking: Ranking, chosen: RankedRun) -> Iterator[str]:
    """Where F1 would pick another run, and why. Where F1 decides, the same is said of `correct`."""
    other: Metric = "correct" if ranking.metric == "f1" else "f1"
    theirs, rows = pick(rank_runs(aligned, other)), ranking.pooled
    if theirs.member is chosen.member:
        return
    faster = " and is faster" * (theirs.score < chosen.scores[other])
    yield (
        f"By {'F1' if other == 'f1' else 'correct answers'} the choice would be {theirs.label}, which has "
        f"{stated(other, theirs.score)} against {chosen.scores[other]:.2f}{faster}."
    )

    def counts(run: RankedRun) -> tuple[int, int]:
        right, f1 = (run.member.score if other == "f1" else run.member.correct)[rows] > 0, run.member.f1[rows]
        return int((right & (f1 < LOW_F1)).sum()), int((~right & (f1 > 0)).sum())

    (own_low, own_paid), (their_low, their_paid) = counts(chosen), counts(theirs)
    if own_low != their_low and (own_low > their_low) == (other == "f1"):
        yield (
            f"F1 counts shared words, so it marks down a right answer in other or more words: {chosen.label} has "
            f"{own_low:,} right answers with F1 under {LOW_F1}, and {theirs.label} has {their_low:,}."
        )
    if own_paid != their_paid and (own_paid < their_paid) == (other == "f1"):
        yield (
            f"F1 gives part of the credit to {own_paid:,} wrong answers of {chosen.label}, and to {their_paid:,} of "
            f"{theirs.label}."
        )


def _figures(chosen: RankedRun, rival: RankedRun | None, metric: Metric) -> Iterator[Figure]:
    def texts(run: RankedRun | None) -> dict[str, str]:
        found = {METRICS[metric]: f"{run.score:.2f}" + "%" * (metric == "correct")} if run else {}
        if run and run.rate:
            found["Speed"] = f"{run.rate:,.{1 if run.rate >= 1 else 2}f} questions/s"
        if run and run.latency:
            ms, size = run.latency
            found["Latency"] = f"{ms:,.0f} ms " + (
                "a window" if size < 0.95 else "a question" if size < 1.5 else f"for {size:,.0f} at once"
            )
        if run and run.cost is not None:
            found["Cost"] = f"{shown_cost(run.cost)} for 1,000 questions"
        if run and run.memory is not None:
            found["Peak memory"] = f"{run.memory:,.0f} MB"
        return found

    theirs = texts(rival)
    for name, value in texts(chosen).items():
        yield Figure(name, value, theirs.get(name), _what_was_timed(chosen) if name == "Latency" else "")


def _what_was_timed(run: RankedRun) -> str:
    if not run.member.results:
        return f"The median time of one {'request' if run.member.run.results.endpoint else 'call of the reader'}."
    timed = "The median time of one batch, from tokens in to answers out, without loading or tokenizing."
    return timed + " A long context takes several windows." * bool(run.latency and run.latency[1] < 0.95)


def _named(parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: rows for name, rows in parts.items() if len(rows) >= _LEAST_QUESTIONS}


def _weakest(
    chosen: RankedRun, metric: Metric, parts: Mapping[str, np.ndarray], causes: Counter[Cause]
) -> Iterator[str]:
    scores = {name: float(chosen.member.score[rows].mean()) for name, rows in _named(parts).items()}
    if scores and (lowest := min(scores.values())) < max(scores.values()):
        name = min(scores, key=scores.__getitem__)
        yield f"It is weakest on {name}, with {stated(metric, lowest)} on {len(parts[name]):,} questions."
    for cause, count in causes.most_common(1):
        yield f"Its most common error, {count:,} of {causes.total():,}: {CAUSES[cause].lower()}."


def _beaten(
    aligned: AlignedRuns, chosen: RankedRun, runs: list[RankedRun], parts: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """Each other run is tested on each part, and Holm's correction is over all of those tests."""
    others, named = [run for run in runs if run is not chosen], _named(parts)
    if not (others and named) or any(run.member.run.results.stopped_early for run in runs):
        return
    gaps, tests = np.column_stack([run.member.score - chosen.member.score for run in others]), []
    for name, rows in named.items():
        estimate = estimate_means(gaps[rows], aligned.context_keys[rows])
        tests += [(float(estimate.mean[n]), name, run.label, estimate.p_value(n)) for n, run in enumerate(others)]
    adjusted = zip(tests, holm([p for *_, p in tests]), strict=True)
    wins = sorted(((p is not None and p < 1 - LEVEL, *test[:3]) for test, p in adjusted if test[0] > 0), reverse=True)
    if not wins:
        size = f" that has {_LEAST_QUESTIONS} questions or more" * (len(named) < len(parts))
        yield f"No other run scores higher on any part of the data{size}."
    for significant, gap, name, label in [win for win in wins if win[0]][:3] or wins[:1]:
        verb, chance = ("beats it", "is more than") if significant else ("scores higher", "may be")
        yield f"{label} {verb} on {name} by {points(aligned.metric, f'{gap:.2f}')}, which {chance} chance."
