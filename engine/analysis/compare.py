"""Whether one run differs from another by more than chance, on the questions that both have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ..data.catalog import DOMAINS
from ..runs.finished import FinishedRun
from ..scoring.metrics import METRICS, Metric
from ..utils.errors import InputError
from ..utils.storage import Document
from .aligned import AlignedRuns, Rows, RunScores
from .differences import Differences, differences_table, differing, run_facts
from .intervals import LEVEL, Estimate, estimate_means, holm, macro_average
from .tables import Cell, Displayed, Table

AVERAGES = {"in_domain": "In-domain average", "out_of_domain": "Out-of-domain average", "all": "Average of all sets"}


class Difference(msgspec.Struct, frozen=True):
    first: float
    second: float
    difference: float  # second minus first
    interval: tuple[float, float] | None
    p: float | None  # adjusted for the number of sets, or of averages
    significant: bool | None


class Contrast(msgspec.Struct, frozen=True):
    sets: int
    questions: int
    contexts: int
    correct: Difference
    f1: Difference
    em: Difference
    contains: Difference
    wins: int  # questions on which the second run scores higher, by the metric that decides
    losses: int
    speed_ratio: float | None  # the second run's rate over the first's
    more_contexts: int | None = None  # about how many would settle a difference that is not significant


class Comparison(Displayed, Document, frozen=True, kw_only=True):
    """What `compare` returns, and `qaeval compare --json` prints. Differences are the second minus the first."""

    first: str  # the first run's label
    second: str  # the second run's label
    metric: Metric  # by which wins and losses are counted
    sets: dict[str, Contrast]  # by the set's name
    averages: dict[str, Contrast]  # in_domain, out_of_domain and all
    notes: list[str]  # what was left out or paired, in sentences
    differences: Differences  # of the readers, their settings, the versions and the hardware
    slices: dict[str, dict[str, Contrast]] = msgspec.field(default_factory=dict)  # by column and value

    def _blocks(self) -> list[str | Table]:
        method = f"Intervals count contexts, not questions. Significant means a Holm-adjusted p under {1 - LEVEL:.2f}."
        differences = [differences_table(self.differences, "First", "Second")] if self.differences else []
        return [f"First: {self.first}", f"Second: {self.second}", *differences, *_tables(self), method, *self.notes]


def compare_runs(
    first_run: FinishedRun, second_run: FinishedRun, columns: Sequence[str] = (), metric: Metric = "correct"
) -> Comparison:
    aligned, deciding = AlignedRuns([first_run, second_run], metric), list(METRICS).index(metric)
    first, second = aligned.members
    rows = aligned.common(aligned.members)
    if not rows and (trained := aligned.trained_on(aligned.members)):
        raise InputError(f"Nothing to compare: {trained} Run both on other questions.")
    if not rows:
        raise InputError(
            f"Nothing to compare: {first_run.path} ({', '.join(first_run.results.sets)}) and {second_run.path} "
            f"({', '.join(second_run.results.sets)}) share no question with a gold answer. Run both on the same data."
        )
    firsts, seconds = (np.column_stack([getattr(member, name) for name in METRICS]) for member in (first, second))
    values = np.hstack([seconds - firsts, firsts])
    estimates = {name: estimate_means(values[held], aligned.context_keys[held]) for name, held in rows.items()}

    stopped = first_run.results.stopped_early or second_run.results.stopped_early

    def contrasts(parts: dict[str, tuple[Rows, Estimate]], timed: bool = True) -> dict[str, Contrast]:
        """Of parts that are tested together."""
        tested = [replace(estimate, contexts=1) if stopped else estimate for _, estimate in parts.values()]
        by_metric = [_differences(tested, column) for column in range(len(METRICS))]
        found = {}
        for n, (key, (held, estimate)) in enumerate(parts.items()):
            gains = values[np.concatenate(list(held.values())), deciding]
            before, after = (first.rate(held), second.rate(held)) if timed else (None, None)
            counts = len(held), len(gains), estimate.contexts
            outcomes = int((gains > 0).sum()), int((gains < 0).sum()), after / before if before and after else None
            more = (
                None if stopped or by_metric[deciding][n].significant else estimate.more_contexts(deciding, len(parts))
            )
            fields: Any = *counts, *(differences[n] for differences in by_metric), *outcomes, more
            found[key] = Contrast(*fields)
        return found

    def average(names: list[str]) -> tuple[Rows, Estimate]:
        return {name: rows[name] for name in names}, macro_average([estimates[name] for name in names])

    def pooled(held: np.ndarray) -> tuple[Rows, Estimate]:
        by_set = {name: own for name, all_own in rows.items() if len(own := held[np.isin(held, all_own)])}
        return by_set, estimate_means(values[held], aligned.context_keys[held])

    domains = {"in_domain": "in", "out_of_domain": "out"}
    groups = {key: names for key, d in domains.items() if (names := [n for n in rows if DOMAINS.get(n) == d])}
    if list(rows) not in groups.values():
        groups["all"] = list(rows)
    sets = contrasts({name: average([name]) for name in rows})
    slices = {
        column: contrasts({value: pooled(held) for value, held in aligned.slices(column, rows).items()}, timed=False)
        for column in columns
    }
    notes = aligned.notes + caveats(aligned, aligned.members, rows)
    if alone := [name for name, entry in sets.items() if entry.contexts < 2]:
        in_average = " In an average, its questions count as independent." * (len(rows) > 1)
        notes.append(f"No interval for {', '.join(alone)}: it takes at least two contexts.{in_average}")
    averages = contrasts({key: average(names) for key, names in groups.items()}) if len(rows) > 1 else {}
    if more := [*sets.values(), *averages.values()][-1].more_contexts:
        notes.append(
            f"If the difference in {METRICS[metric]} is as it seems, about {more:,} more contexts would settle it."
        )
    return Comparison(
        first=first.label,
        second=second.label,
        metric=metric,
        sets=sets,
        averages=averages,
        slices=slices,
        notes=notes,
        differences=differing(*(run_facts(r.results) | r.results.hardware for r in (first_run, second_run))),
    )


def _differences(estimates: list[Estimate], column: int) -> list[Difference]:
    """The first run's own mean comes after all the differences."""
    found = []
    for estimate, p in zip(estimates, holm([e.p_value(column) for e in estimates]), strict=True):
        change, before = float(estimate.mean[column]), float(estimate.mean[column + len(METRICS)])
        significant = None if p is None else p < 1 - LEVEL
        found.append(Difference(before, before + change, change, estimate.interval(column), p, significant))
    return found


def caveats(aligned: AlignedRuns, members: Sequence[RunScores], rows: Rows) -> list[str]:
    """What a reader of a comparison on `rows` has to know."""
    notes = list(filter(None, [aligned.trained_on(members)]))
    if stopped := any(member.run.results.stopped_early for member in members):
        notes.append("A race stopped these runs, so they get no ordinary intervals. qaeval choose --all finishes them.")
    count = sum(map(len, rows.values())) + sum(members[0].spoiled.values())
    for member in members:
        sets, results = member.sets, member.results
        if (extra := sum(entry.scored for entry in sets.values()) - count) > 0 and not stopped:
            notes.append(
                f"Left out: {extra:,} questions of {member.label} that another run lacks or has other data for."
            )
        if missing := sum(entry.missing for name, entry in sets.items() if name in rows):
            notes.append(f"{member.label} has no prediction for {missing:,} questions, which score 0.")
        if unjudged := sum(entry.unjudged for entry in sets.values()):
            notes.append(f"The judge gave no verdict on {unjudged:,} answers of {member.label}, which keep the rules'.")
        if not member.run.results.hardware:
            notes.append(f"{member.label} was predicted elsewhere, so it has no speed.")
            continue
        if results and results.untrained:
            notes.append(f"{member.label} is untrained, so only its speed means anything.")
        if seen := sum(sets[name].seen_in_dev for name in rows):
            notes.append(
                f"{seen:,} of these questions chose the checkpoint of {member.label}, which favours it a little."
            )
        if untimed := [name for name, held in rows.items() if not (stopped or member.rate({name: held}))]:
            notes.append(
                f"{member.label} has no speed for {', '.join(untimed)}: it ran other questions too, or in several "
                "ways. Run it on the same data, with --fresh."
            )
    for name in rows:
        if len({member.sets[name].no_answer is None for member in members}) > 1:
            notes.append(
                f"The runs score {name} by different rules: it has unanswerable questions in only some of them."
            )
    machines = {
        str([r.hardware.get(part) for part in ("cpu", "cores", "workers")]) for e in members if (r := e.results)
    }
    gpus = {r.hardware["gpu"] for e in members if (r := e.results) and "gpu" in r.hardware}
    if len(machines) > 1 or len(gpus) > 1:
        notes.append("The runs were timed on different hardware, so their speeds compare that too.")
    return notes


def _tables(comparison: Comparison) -> list[Table]:
    contrasts = comparison.sets | {f"{AVERAGES[key]} ({c.sets})": c for key, c in comparison.averages.items()}
    for column, values in comparison.slices.items():
        contrasts |= {f"{column} = {value}": contrast for value, contrast in values.items()}

    def cells(d: Difference) -> list[Cell]:
        interval = "{:+z.2f} to {:+z.2f}".format(*d.interval) if d.interval else None
        p = None if d.p is None else f"{d.p:.3f}" if d.p >= 0.001 else "<0.001"
        significant = {None: None, True: "yes", False: "cannot tell"}[d.significant]
        return [d.first, d.second, f"{d.difference:+z.2f}", interval, p, significant]

    shown: list[Metric] = list(dict.fromkeys([comparison.metric, "correct", "f1", "em"]))
    shared = ["First", "Second", "Change", f"{LEVEL:.0%} interval", "Holm p", "Significant"]
    counts = [
        [name, c.questions, c.contexts, c.wins, c.losses, c.speed_ratio, c.more_contexts]
        for name, c in contrasts.items()
    ]
    return [
        *(
            Table([METRICS[m], *shared], [[name, *cells(getattr(c, m))] for name, c in contrasts.items()])
            for m in shown
        ),
        Table(
            [
                "Second against first",
                "Questions",
                "Contexts",
                "Wins",
                "Losses",
                "Speed ratio",
                f"More contexts to settle {METRICS[comparison.metric]}",
            ],
            counts,
        ),
    ]
