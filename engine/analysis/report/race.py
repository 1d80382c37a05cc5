"""What the report says of a race. Each reader stands beside the chosen one, on the questions that both answered."""

import math
from collections.abc import Iterator

import numpy as np

from ...runs.results import Raced
from ...scoring.metrics import METRICS
from ..aligned import AlignedRuns, RunScores
from ..tables import Cell, Table, shown_cost
from .ranking import RankedRun, points, ranked_on, stated

Entry = tuple[RankedRun, Raced]


def race_entries(aligned: AlignedRuns) -> list[Entry]:
    """The chosen reader first, and the last to drop out next. There are none unless the runs are of one race, and are
    scored here as they were there.
    """
    raced = {member: race for member in aligned.members if (race := member.run.results.race)}
    one_race = len(raced) == len(aligned.members) > 1 and len({race.name for race in raced.values()}) == 1
    if not one_race or not (chosen := [member for member, race in raced.items() if race.chosen]):
        return []
    unseen = ~np.logical_or.reduce([member.seen for member in aligned.members])

    def beside_the_chosen(member: RunScores) -> RankedRun:
        both = unseen & ~np.isnan(member.score) & ~np.isnan(chosen[0].score)
        return ranked_on(
            member, {n: rows[both[rows]] for n, rows in aligned.sets.items() if both[rows].any()}, aligned.metric
        )

    entries = [(beside_the_chosen(member), race) for member, race in raced.items()]
    if any(
        race.metric != aligned.metric or not math.isclose(run.score, race.score, abs_tol=1e-6) for run, race in entries
    ):
        return []
    return sorted(entries, key=lambda entry: (not entry[1].chosen, -entry[1].questions, -entry[1].score))


def race_reasons(entries: list[Entry]) -> Iterator[str]:
    (chosen, race), (rival, theirs), *_ = entries
    metric, margin = race.metric, points(race.metric, f"{race.margin:g}")
    share = f"all {race.of:,}" if race.questions == race.of else f"a random {race.questions:,} of the {race.of:,}"
    own, other = f"It has {stated(metric, race.score)} on {share} questions", stated(metric, theirs.score)
    if theirs.questions == race.questions:
        yield f"{own}, and {rival.label} has {other}."
    else:
        both = f"On the {theirs.questions:,} that both answered, it has {stated(metric, theirs.chosen_score)}"
        yield f"{own}. {both}, and {rival.label} has {other}."
    if higher := [run for run, raced in entries if raced.score > raced.chosen_score + 1e-9]:
        faster = all((chosen.rate or 0) > (run.rate or math.inf) for run in higher)
        yield f"That is within {margin} of the best" + ", and it is faster." * faster + "." * (not faster)
    if not race.whole:
        yield f"At least 95 times in 100, such a choice is within {margin} of the best on all of the questions."
        answered = sum(entry.scored for run, _ in entries for entry in run.member.sets.values())
        yield f"It took {answered:,} answers, {answered / race.of / len(entries):.1%} of those of a full run."
    for run, raced in (entry for entry in entries if entry[1].questions < race.questions):
        yield f"{run.label} dropped out after {raced.questions:,} of the {race.of:,} questions."


def race_table(entries: list[Entry]) -> Table:
    name = METRICS[entries[0][1].metric]
    rows: list[list[Cell]] = [
        [
            run.label,
            "chosen" if race.chosen else "finished" if race.questions == race.of else "out",
            race.questions,
            race.score,
            *beside,
            run.rate,
            shown_cost(run.cost),
        ]
        for run, race in entries
        for beside in [(None, None) if race.chosen else (race.chosen_score, race.least_lead)]
    ]
    header = ["Run", "Race", "Questions", f"{name} on those", "The chosen on those", "Its lead, at least"]
    note = (
        f"Each score is of a sample of the {entries[0][1].of:,} questions, so compare only within a row. The lead is a "
        "lower bound for all of the questions, with 95% confidence, and allows for the early stop."
    )
    return Table([*header, "Questions/s", "Cost of 1,000"], rows, 2, "The race", note)
