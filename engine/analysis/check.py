"""The regression gate: holds a run against a baseline, question by question."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from ..runs.finished import FinishedRun
from ..scoring.labels import Labels
from ..scoring.metrics import METRICS, Metric
from ..scoring.records import Record
from ..utils.errors import InputError, flag
from ..utils.options import option
from .baseline import Baseline, Entry, SetBaseline, answer_hash
from .differences import Differences, differing, renamed_sets, require_one_judge, require_one_language
from .slices import SliceOptions, slices_of

MAX_DROP = 0.5
_BY_DEFAULT = f"With neither limit on a drop, both are {MAX_DROP}."
_GATED: tuple[Metric, ...] = ("correct", "f1")
_MOST_GONE = 0.1  # of the baseline's questions, with --common-questions
_WORST = 10
_SAME_MACHINE = ("cpu", "cores", "system", "gpu", "workers", "server")

Members = dict[str, list[tuple[str, str]]]  # each slice's questions, as set and id


@dataclass(frozen=True)
class Gate(SliceOptions):
    max_f1_drop: float | None = option(None, f"F1 points that a set or a slice may lose. {_BY_DEFAULT}", "X")
    max_correct_drop: float | None = option(None, f"Points of the share correct that it may lose. {_BY_DEFAULT}", "X")
    min_f1: float | None = option(None, "The least F1 of each set and slice. It needs no baseline. Default: any.", "X")
    min_correct: float | None = option(None, "The least share correct, in the same way. Default: any.", "PERCENT")
    max_changed: float | None = option(None, "The share of a set's answers that may change. Default: any.", "PERCENT")
    max_slowdown: float | None = option(
        None, "How many times the baseline's time the run may take, as in 1.2. Default: any.", "RATIO"
    )
    common_questions: bool = option(
        False, "Compare only the questions that both sides have. At most a tenth of the baseline's may be gone."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("max_f1_drop", "max_correct_drop", "min_f1", "min_correct", "max_changed"):
            if (limit := getattr(self, name)) is not None and not 0 <= limit <= 100:
                raise InputError(f"{flag(name.replace('_', '-'), limit)} is out of range. Give a number from 0 to 100.")
        if self.max_slowdown is not None and not 1 <= self.max_slowdown < math.inf:
            raise InputError(
                f"{flag('max-slowdown', self.max_slowdown)} is no slowdown. Give 1.2 to allow 20% more time."
            )

    @property
    def drops(self) -> dict[Metric, float]:
        given = {metric: limit for metric in _GATED if (limit := getattr(self, f"max_{metric}_drop")) is not None}
        return given or dict.fromkeys(_GATED, MAX_DROP)

    @property
    def floors(self) -> dict[Metric, float]:
        return {metric: limit for metric in _GATED if (limit := getattr(self, f"min_{metric}")) is not None}


@dataclass(frozen=True)
class Finding:
    """One rule, applied to one set, to one slice or to the whole run."""

    subject: str
    rule: str
    passed: bool
    message: str


@dataclass(frozen=True)
class SetComparison:
    name: str
    pairs: dict[str, tuple[Entry, Entry]]  # before and after, of the questions that are the same on both sides
    missing: list[str]  # ids that only the baseline has
    added: list[str]
    altered: list[str]  # the same id with other data
    verdicts: dict[str, tuple[float, float]]  # before and after, of those pairs that have both

    @classmethod
    def of(cls, name: str, old: Baseline, new: Baseline, labels: Labels) -> "SetComparison":
        before, after = (side.sets[name].questions if name in side.sets else {} for side in (old, new))
        shared = {key: (entry, after[key]) for key, entry in before.items() if key in after}
        pairs = {key: (a, b) for key, (a, b) in shared.items() if a.data == b.data}
        was, now = (side.sets[name].correct() if name in side.sets else {} for side in (old, new))
        for key in pairs.keys() & was.keys() & now.keys():
            (a, b), given = pairs[key], labels.of_question(name, key, new.sets)
            marked = (100.0 * label.correct for label in given if answer_hash(label.prediction) == a.answer)
            was[key] = now[key] if a.answer == b.answer else next(marked, was[key])  # one answer has one verdict
        return cls(
            name,
            pairs,
            [key for key in before if key not in after],
            [key for key in after if key not in before],
            [key for key, (a, b) in shared.items() if a.data != b.data],
            {key: (was[key], now[key]) for key in pairs if key in was and key in now},
        )

    @property
    def unanswered(self) -> list[str]:
        return [key for key, (a, b) in self.pairs.items() if a.answer and not b.answer]

    @property
    def changed(self) -> list[str]:
        return [key for key, (a, b) in self.pairs.items() if a.answer != b.answer]

    @property
    def f1(self) -> tuple[float, float] | None:
        """Before and after."""
        scores = [(a.f1, b.f1) for a, b in self.pairs.values() if a.f1 is not None and b.f1 is not None]
        return (fmean(a for a, _ in scores), fmean(b for _, b in scores)) if scores else None

    @property
    def correct(self) -> tuple[float, float] | None:
        scores = self.verdicts.values()
        return (fmean(a for a, _ in scores), fmean(b for _, b in scores)) if scores else None


@dataclass(frozen=True)
class ChangedQuestion:
    record: Record
    f1_before: float | None
    answer_before: str | None  # a baseline file holds no text


@dataclass(frozen=True)
class Verdict:
    run: Path
    notes: list[str]
    findings: list[Finding]
    sets: list[SetComparison]
    differences: Differences  # of facts and hardware, before and after
    worst: list[ChangedQuestion]
    slices: list[SetComparison]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]


def check_run(run: FinishedRun, baseline: FinishedRun | Baseline, gate: Gate, labels: Labels) -> Verdict:
    """Raises `InputError` where there is nothing to compare, or speeds cannot be."""
    old, new = baseline if isinstance(baseline, Baseline) else Baseline.of(baseline), Baseline.of(run)
    if old.untrained:
        raise InputError(
            f"The baseline's reader {old.facts['reader']} is untrained, so it guards nothing. Train it first."
        )
    require_one_language({"the baseline": old.facts.get("language"), "the run": new.facts.get("language")})
    if any(held.verdicts is None for held in old.sets.values()):
        if gate.max_correct_drop is not None:
            raise InputError(f"The baseline has no verdicts for {flag('max-correct-drop')} to hold. Save it again.")
    elif "correct" in gate.drops:
        require_one_judge({"the baseline": old.facts.get("judge"), "the run": new.facts.get("judge")})
    renamed = renamed_sets(*({name: _questions(held) for name, held in side.sets.items()} for side in (old, new)))
    new_names = {was: now for now, was in renamed.items()}
    old = msgspec.structs.replace(old, sets={new_names.get(name, name): held for name, held in old.sets.items()})
    sets = [SetComparison.of(name, old, new, labels) for name in old.sets | new.sets]
    if not any(entry.pairs or entry.altered for entry in sets):
        raise InputError(
            f"Nothing to compare: the run ({', '.join(new.sets)}) and the baseline ({', '.join(old.sets)}) share no "
            "question. Run on the baseline's data."
        )
    findings = [finding for entry in sets for finding in _findings(entry, gate)]
    findings += [_common(sets)] if gate.common_questions else []
    members, by_name = _slice_members(run, gate), {entry.name: entry for entry in sets}

    def sliced(held: list[tuple[str, str]], field: str) -> dict[str, Any]:
        return {f"{s}/{key}": own[key] for s, key in held if key in (own := getattr(by_name[s], field))}

    slices = [
        SetComparison(name, sliced(held, "pairs"), [], [], [], sliced(held, "verdicts"))
        for name, held in members.items()
    ]
    findings += [finding for entry in slices for finding in _drops(entry, gate)]
    findings += _floors(new, members, gate)
    limits = gate.max_changed, gate.max_slowdown, *gate.floors.values()
    unscored = not any(entry.f1 for entry in sets) and all(limit is None for limit in limits)
    if unscored and all(finding.passed for finding in findings):
        raise InputError(
            f"Nothing to compare: the questions have no gold answers. Give {flag('max-changed', 'PERCENT')}."
        )
    if gate.max_slowdown is not None:
        findings.append(_speed(old, new, sets, gate.max_slowdown))
    notes = [
        f"The set {now} holds questions of the baseline's {was}, so they are paired." for now, was in renamed.items()
    ]
    notes += _left_out(run)
    differences = differing(old.facts | old.hardware, new.facts | new.hardware)
    return Verdict(run.path, notes, findings, sets, differences, _worst(sets, run, baseline, new_names), slices)


def check_floor(run: FinishedRun, gate: Gate) -> Verdict:
    """With no baseline."""
    return Verdict(
        run.path, _left_out(run), list(_floors(Baseline.of(run), _slice_members(run, gate), gate)), [], {}, [], []
    )


def _left_out(run: FinishedRun) -> list[str]:
    seen = sum(entry.seen_in_training for entry in run.results.sets.values())
    return [f"The scores leave out {seen:,} questions that the reader was trained on."] * bool(seen)


def _slice_members(run: FinishedRun, gate: Gate) -> Members:
    """The run's own columns decide, so a baseline needs none."""
    questions = [((record.set, record.id), record.extra) for record in run.records()] if gate.slice else []
    return {
        f"{column} = {value}": held for column in gate.slice for value, held in slices_of(column, questions).items()
    }


def _floors(run: Baseline, slices: Members, gate: Gate) -> Iterator[Finding]:
    """What a run has to meet by itself, on all of its questions."""
    if run.untrained:
        yield Finding("run", "trained", False, f"{run.facts['reader']} is untrained. Train it first.")
    sets = {name: [(name, key) for key in held.questions] for name, held in run.sets.items()}
    by_metric = {
        "correct": {(name, key): right for name, held in run.sets.items() for key, right in held.correct().items()},
        "f1": {
            (name, key): e.f1
            for name, held in run.sets.items()
            for key, e in held.questions.items()
            if e.f1 is not None
        },
    }
    for (metric, floor), (name, members) in product(gate.floors.items(), (sets | slices).items()):
        if scores := [by_metric[metric][key] for key in members if key in by_metric[metric]]:
            message = f"{METRICS[metric]} is {fmean(scores):.2f}, and must be at least {floor:g}."
            yield Finding(name, f"min-{metric}", round(fmean(scores), 5) >= floor, message)
        elif name in sets:
            raise InputError(
                f"{flag('min-' + metric)} cannot judge {name}, which has no gold answers, or only questions that "
                "trained the reader. Add some, or leave it out."
            )


def _drops(entry: SetComparison, gate: Gate) -> Iterator[Finding]:
    for metric, limit in gate.drops.items():
        if scores := getattr(entry, metric):
            before, after = scores
            message = f"{METRICS[metric]} went from {before:.2f} to {after:.2f}, and may fall by {limit:g}."
            yield Finding(entry.name, metric, round(before - after, 6) <= limit, message)


def _questions(held: SetBaseline) -> Iterator[tuple[str, str]]:
    return ((key, entry.data) for key, entry in held.questions.items())


def _some(ids: list[str]) -> str:
    return f"{len(ids):,} ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)})"


def _findings(entry: SetComparison, gate: Gate) -> Iterator[Finding]:
    if not gate.common_questions:
        lacking = {"missing from the run": entry.missing + entry.unanswered, "not in the baseline": entry.added}
        faults = "; ".join(f"questions {how}: {_some(ids)}" for how, ids in lacking.items() if ids)
        advice = ". Run on the baseline's data, save a new baseline, or give --common-questions."
        yield Finding(entry.name, "questions", not faults, faults + advice if faults else "the same questions.")
    if entry.altered:
        message = f"questions whose text, context or gold answers differ: {_some(entry.altered)}."
        yield Finding(entry.name, "data", False, f"{message} Restore the data, or save a new baseline.")
    elif entry.pairs:
        yield Finding(entry.name, "data", True, "the same data.")
    yield from _drops(entry, gate)
    if gate.max_changed is not None and entry.pairs:
        changed, count = len(entry.changed), len(entry.pairs)
        share = 100 * changed / count
        message = f"{changed:,} of {count:,} answers changed ({share:.2f}%), and {gate.max_changed:g}% may."
        yield Finding(entry.name, "answers", share <= gate.max_changed, message)


def _common(sets: list[SetComparison]) -> Finding:
    added, gone = sum(len(entry.added) for entry in sets), sum(len(entry.missing) for entry in sets)
    had = gone + sum(len(entry.pairs) + len(entry.altered) for entry in sets)
    message = f"{added:,} questions were added, and {gone:,} of the baseline's {had:,} were removed."
    if gone > round(_MOST_GONE * had, 6):
        return Finding("run", "common", False, f"{message} That is over a tenth. Restore them, or save a new baseline.")
    return Finding("run", "common", True, message)


def _speed(old: Baseline, new: Baseline, sets: list[SetComparison], limit: float) -> Finding:
    """Over all shared sets together, since a small set's time is mostly noise."""
    refusal = f"{flag('max-slowdown')} cannot compare these runs:"
    if not (old.hardware and new.hardware):
        raise InputError(f"{refusal} scored predictions have no speed. Leave the option out.")
    for name in _SAME_MACHINE:
        if (before := old.hardware.get(name)) != (after := new.hardware.get(name)):
            raise InputError(f"{refusal} their {name} differs ({before}, and {after}). Run both on one machine.")
    shared = [entry for entry in sets if entry.name in old.sets and entry.name in new.sets]
    for entry in shared:
        counts = old.sets[entry.name].computed, new.sets[entry.name].computed
        if entry.missing or entry.added or entry.altered or counts[0] != counts[1] or not all(counts):
            raise InputError(
                f"{refusal} they did not time the same questions of {entry.name} ({counts[0]:,} and {counts[1]:,} "
                f"computed by the run itself). Run both on the same data, with {flag('fresh')}."
            )
    before, after = (sum(side.sets[entry.name].seconds for entry in shared) for side in (old, new))
    message = f"{after:.2f} s is {after / before:.2f} times the baseline's time, and {limit:g} is allowed."
    return Finding("run", "speed", after <= limit * before, message)


def _worst(
    sets: list[SetComparison], run: FinishedRun, baseline: FinishedRun | Baseline, new_names: dict[str, str]
) -> list[ChangedQuestion]:
    """The changed answers that lost the most F1."""
    changed = {(entry.name, key): entry.pairs[key] for entry in sets for key in entry.changed}
    keys = heapq.nsmallest(_WORST, changed, key=lambda key: (changed[key][1].f1 or 0) - (changed[key][0].f1 or 0))

    def records(side: FinishedRun | Baseline) -> dict[tuple[str, str], Record]:
        held = side.records() if keys and isinstance(side, FinishedRun) else ()
        return {key: record for record in held if (key := (new_names.get(record.set, record.set), record.id)) in keys}

    before, after = records(baseline), records(run)
    return [ChangedQuestion(after[key], changed[key][0].f1, before[key].prediction if before else None) for key in keys]
