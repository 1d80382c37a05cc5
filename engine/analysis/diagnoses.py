"""The paper's diagnoses of any runs: by inference length, by the words read, by rare answers, and by training."""

import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ..data.catalog import DOMAINS
from ..runs.results import Results, domain_mean
from ..scoring.metrics import METRICS, Metric
from ..utils.errors import InputError, flag
from .aligned import AlignedRuns, RunScores, facets, labels
from .paper import paper_f1, paper_single_task_f1
from .summary import FURTHER_FIGURES, further_figures
from .tables import Cell, Table

WORD_THRESHOLDS = (200, 400, 600, 800, 1000)
WORD_BINS = [*(f"to {limit:,}" for limit in WORD_THRESHOLDS), f"over {WORD_THRESHOLDS[-1]:,}"]

_POOLS = {"in": "In-domain", "out": "Out-of-domain", None: "Other sets"}
_PRINTABLE = frozenset(string.printable)

Figures = Mapping[str, float | None]  # by set


@dataclass(frozen=True)
class Slices:
    """One run's F1 over parts of one pool of questions."""

    member: RunScores
    pool: str
    counts: list[int]
    f1: list[float | None]


def is_rare(answers: Iterable[str]) -> bool:
    return not _PRINTABLE.issuperset("".join(answers))


def _slices(aligned: AlignedRuns, parts: np.ndarray, count: int) -> Iterator[Slices]:
    """`parts` gives each question's part, from 0 up to `count`."""
    for domain, pool in _POOLS.items():
        held = [rows for name, rows in aligned.sets.items() if DOMAINS.get(name) == domain]
        for member in aligned.members if held else ():
            rows = np.concatenate(held)
            rows = rows[~np.isnan(member.f1[rows])]
            counts = np.bincount(parts[rows], minlength=count).tolist()
            sums = np.bincount(parts[rows], member.f1[rows], count).tolist()
            if len(rows):
                yield Slices(member, pool, counts, [f1 / n if n else None for f1, n in zip(sums, counts, strict=True)])


def word_bins(aligned: AlignedRuns) -> np.ndarray:
    """Each question's place in `WORD_BINS`."""
    in_context = {key: len(text.split()) for key, text in aligned.contexts.items()}
    words = [len(question.question.split()) + in_context[question.context] for question in aligned.questions]
    return np.searchsorted(WORD_THRESHOLDS, words)


def by_words(aligned: AlignedRuns, bins: np.ndarray) -> list[Slices]:
    return list(_slices(aligned, bins, len(WORD_BINS)))


def by_rarity(aligned: AlignedRuns) -> list[Slices]:
    """Normal answers, then rare ones."""
    return list(_slices(aligned, np.array([is_rare(question.answers) for question in aligned.questions], int), 2))


def slices_table(slices: list[Slices], parts: list[str], title: str, note: str) -> Table:
    rows: list[list[Cell]] = []
    above = None
    for entry in slices:
        if (entry.pool, entry.counts) != above:
            rows.append([entry.pool, "Questions", *entry.counts])
        above = entry.pool, entry.counts
        rows.append([entry.pool, entry.member.label, *entry.f1])
    return Table(["Pool", "Run", *parts], rows, 2, title, note)


def column_table(aligned: AlignedRuns, column: str, metric: Metric) -> Table:
    """The score for each value of one of the data's extra columns, on the questions that all runs have."""
    common = aligned.common(aligned.members)
    if not common and not aligned.trained_on(aligned.members):
        raise InputError(
            f"{flag('slice', repr(column))} needs questions with a gold answer that all runs share. Leave it out."
        )
    parts = {"All questions": np.concatenate(list(common.values()))} if common else {}
    rows: list[list[Cell]] = [
        [value, len(held), *(float(getattr(member, metric)[held].mean()) for member in aligned.members)]
        for value, held in (*parts.items(), *(aligned.slices(column, common).items() if common else ()))
    ]
    header = [column, "Questions", *(member.label for member in aligned.members)]
    note = "The questions that all runs have, pooled over the sets."
    return Table(header, rows, 1, f"{METRICS[metric]} by the column {column}", note)


def figures_table(aligned: AlignedRuns) -> Table:
    rows: list[list[Cell]] = [
        [member.label, name, entry.contains, *further_figures(entry)]
        for member in aligned.members
        for name, entry in member.sets.items()
        if entry.contains is not None
    ]
    note = "Contains is the percentage of predictions that hold a gold answer."
    return Table(["Run", "Set", "Contains", *FURTHER_FIGURES], rows, 2, "Other figures", note).without_empty_columns()


def _set_cells(sets: list[str], figures: Figures, beside: Figures | None = None) -> list[Cell]:
    """Each set's figure, and the domains' averages. The paper's stand `beside` ours only if over the same sets."""
    cells: list[Cell] = [figures.get(name) for name in sets]
    for domain in ("in", "out"):
        if any(DOMAINS.get(name) == domain for name in sets):
            covered = all(name in figures for name in beside or () if DOMAINS.get(name) == domain)
            cells.append(domain_mean(figures, domain) if covered else None)
    return cells


def _set_header(sets: list[str]) -> list[str]:
    counts = {domain: sum(DOMAINS.get(name) == domain for name in sets) for domain in ("in", "out")}
    return [*sets, *(f"{_POOLS[domain]} ({count} of 6)" for domain, count in counts.items() if count)]


def _figures(member: RunScores, score: Metric = "f1") -> dict[str, float]:
    return {name: getattr(entry, score) for name, entry in member.sets.items() if entry.scored}


def scores_table(aligned: AlignedRuns, score: Metric) -> Table:
    sets = list(aligned.sets)
    rows: list[list[Cell]] = []
    for member in aligned.members:
        rows.append([member.label, *_set_cells(sets, ours := _figures(member, score))])
        if score == "f1" and member.results and (paper := paper_f1(member.results)):
            rows.append([f"{member.label}: the paper", *_set_cells(sets, paper, ours)])
    note = "Each run on all of its own questions. An average is over the sets that its row has."
    if partial := [n for n in sets if any(n in (s := e.sets) and s[n].partial for e in aligned.members)]:
        note += f" Only part of the set was run, so not comparable with published scores: {', '.join(partial)}."
    return Table(["Run", *_set_header(sets)], rows, 1, f"{METRICS[score]} by set", note)


@dataclass(frozen=True)
class AtLength:
    results: Results
    f1: float  # the macro average of all its sets
    cut: float  # percent of the questions


def by_length(aligned: AlignedRuns) -> dict[str, list[AtLength]]:
    """The runs of each reader that differ in nothing but their length, shortest first."""
    found = defaultdict(list)
    for member, label in zip(aligned.members, labels([e.run for e in aligned.members], without="length"), strict=True):
        if (results := member.results) and (figures := _figures(member)):
            cut = 100 * int(member.cut.sum()) / sum(entry.questions for entry in results.sets.values())
            found[label, results.fingerprints["data"]].append(AtLength(results, fmean(figures.values()), cut))
    readers: dict[str, list[AtLength]] = {}
    for (label, data), runs in found.items():
        name = f"{label}, data {data[:6]}" if label in readers else label
        readers[name] = sorted(runs, key=lambda run: run.results.effective_length)
    return readers


def length_table(readers: dict[str, list[AtLength]]) -> Table:
    rows: list[list[Cell]] = [
        [label, run.results.effective_length, run.cut, averages.in_domain.f1, averages.out_of_domain.f1, run.f1]
        for label, runs in readers.items()
        for run in runs
        for averages in [run.results.averages]
    ]
    header = ["Reader", "Tokens", "Cut or windowed (%)", "In-domain F1", "Out-of-domain F1", "All sets"]
    note = (
        "As the paper's Table 3. A generative reader loses the end of a long context; an extractive one uses windows."
    )
    return Table(header, rows, 1, "F1 by inference length", note)


def _trainings(aligned: AlignedRuns) -> Iterator[tuple[str, dict[str, RunScores], list[RunScores]]]:
    """Runs that differ in nothing but their training sets: a name, the single-task ones by set, and the others."""
    groups: dict[str, tuple[dict[str, RunScores], list[RunScores]]] = {}
    names: dict[str, str] = {}
    for member in aligned.members:
        if (results := member.results) and (record := results.training):
            recipe = record.epochs, record.lr, record.batch_size, record.seed, results.fingerprints["data"]
            key = repr((results.kind, results.source, recipe, facets(member.run) | {"weights": None}))
            singles, multis = groups.setdefault(key, ({}, []))
            if len(record.sets) > 1:
                multis.append(member)
            else:
                (trained_on,) = record.sets
                singles.setdefault(trained_on, member)
                name = results.reader.removesuffix(f"-{trained_on}")
                names.setdefault(key, name + member.label.removeprefix(results.reader))
    return ((names[key], singles, multis) for key, (singles, multis) in groups.items() if singles)


def _single_task(singles: dict[str, RunScores], sets: list[str]) -> dict[str, float]:
    """The paper's rule: a training set's score is that of its own reader, and any other set's the best reader's."""
    figures = {}
    for name in sets:
        readers = [singles[name]] if name in singles else [] if DOMAINS.get(name) == "in" else singles.values()
        if scores := [held[name] for held in map(_figures, readers) if name in held]:
            figures[name] = max(scores)
    return figures


def training_tables(aligned: AlignedRuns) -> list[Table]:
    """Single-task against multi-task training, and training set against test set. None without single-task readers."""
    sets = list(aligned.sets)
    gains: list[list[Cell]] = []
    transfer: list[list[Cell]] = []
    for name, singles, multis in _trainings(aligned):
        transfer += [[name, trained_on, *_set_cells(sets, _figures(e))] for trained_on, e in singles.items()]
        if len(singles) == 1 and not multis:
            continue
        single = _single_task(singles, sets)
        gains.append([name, "Single-task", *_set_cells(sets, single)])
        if paper := paper_single_task_f1([e.results for e in singles.values() if e.results]):
            gains.append([name, "Single-task: the paper", *_set_cells(sets, paper, single)])
        for member in multis:
            multi = _figures(member)
            gains.append([name, f"Multi-task ({member.run.results.reader})", *_set_cells(sets, multi)])
            if member.results and (paper := paper_f1(member.results)):
                gains.append([name, "Multi-task: the paper", *_set_cells(sets, paper, multi)])
            gains.append(
                [name, "Gain", *_set_cells(sets, {n: f1 - single[n] for n, f1 in multi.items() if n in single})]
            )
    note = (
        "F1, as in the paper's Table 4. A single-task score is that of the reader trained on the set, and for a set "
        "that none was trained on, the best of those readers' scores."
    )
    tables = [
        Table(["Reader", "Training", *_set_header(sets)], gains, 2, "Single-task against multi-task", note),
        Table(["Reader", "Trained on", *_set_header(sets)], transfer, 2, "Training set against test set", "F1."),
    ]
    return [table for table in tables if table.rows]
