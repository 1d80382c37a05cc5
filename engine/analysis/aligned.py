"""Several runs side by side, question by question. A question is the same only where all of its data is."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from ..data.catalog import set_order
from ..data.formats.columns import plain_name
from ..runs.finished import FinishedRun
from ..runs.judged import require_marks, too_few_unseen
from ..runs.results import Results, SetResult, ratio
from ..scoring.metrics import METRICS, Metric
from ..scoring.records import Record
from ..utils.errors import InputError
from ..utils.storage import fingerprint
from .differences import renamed_sets, require_one_judge, require_one_language, scoring_facts
from .slices import slices_of

_ABSENT: dict[str, object] = {"cut": False, "seen": False, "predictions": None, "starts": -1} | {
    str(m): np.nan for m in METRICS
}
Rows = dict[str, np.ndarray]  # some of the aligned questions, by set


@dataclass(frozen=True, eq=False)
class RunScores:
    """One run. Its arrays have an entry for each of the aligned questions."""

    run: FinishedRun
    sets: dict[str, SetResult]  # the run's, under the names that the first run has for them
    label: str
    rows: np.ndarray  # unlike the others, for each of its own records: which of the aligned questions it is
    score: np.ndarray  # by the metric that decides; NaN where the run has none
    correct: np.ndarray
    f1: np.ndarray
    em: np.ndarray
    contains: np.ndarray
    seen: np.ndarray  # its reader was trained on the question
    cut: np.ndarray  # the context was cut short, or read through several windows
    predictions: np.ndarray
    starts: np.ndarray  # of a span in its context; -1 for none
    timed: dict[str, SetResult]  # the sets of which every distinct input has been timed
    spoiled: dict[str, int]  # by set, the scored questions that some run's reader was trained on

    @property
    def results(self) -> Results | None:
        """None for predictions that were made elsewhere, and for a Python function."""
        return self.run.results if self.run.results.settings else None

    def rate(self, rows: Rows) -> float | None:
        """Questions per second, if it was timed on just these, as it must be for a fair comparison."""
        sets = [self.timed.get(name) for name in rows]
        if not all(
            entry and entry.scored == len(held) + self.spoiled.get(name, 0)
            for (name, held), entry in zip(rows.items(), sets, strict=True)
        ):
            return None
        return ratio(sum(entry.timed for entry in sets if entry), sum(entry.seconds for entry in sets if entry))


class AlignedRuns:
    def __init__(self, runs: Sequence[FinishedRun], metric: Metric = "correct") -> None:
        self.metric = metric
        require_one_judge({str(run.path): run.results.judge for run in runs})
        require_one_language({str(run.path): run.results.language for run in runs})
        self.questions: list[Record] = []  # each as the first run that has it recorded it
        self._by_set: dict[str, dict[object, int]] = {}  # each question's number, by all of its data
        self.notes: list[str] = []
        self._spoiled: dict[str, int] = {}
        self._changed_extra: set[str] = set()
        sets, columns = zip(*map(self._read, runs), strict=True)
        self.sets = {name: np.array([*self._by_set[name].values()]) for name in sorted(self._by_set, key=set_order)}
        self.members = [self._member(*entry) for entry in zip(runs, sets, labels(runs), columns, strict=True)]
        seen = np.logical_or.reduce([member.seen & ~np.isnan(member.f1) for member in self.members])
        self._spoiled |= {name: int(seen[rows].sum()) for name, rows in self.sets.items()}

    def _read(self, run: FinishedRun) -> tuple[dict[str, SetResult], dict[str, np.ndarray]]:
        """Its sets under the names that earlier runs have for them, and its columns."""
        records, rows, own = list(run.records()), [], defaultdict(list)
        require_marks(run, records)
        keys = [(r.id, r.context, r.question.strip(), frozenset(r.answers), r.unanswerable) for r in records]
        for record, key in zip(records, keys, strict=True):
            own[record.set].append(key)
        renamed = renamed_sets(self._by_set, own)
        self.notes += [
            f"The set '{a}' of {run.path} has questions of the set '{b}', so they are paired."
            for a, b in renamed.items()
        ]
        for r, key in zip(records, keys, strict=True):
            name = renamed.get(r.set, r.set)
            rows.append(row := self._by_set.setdefault(name, {}).setdefault(key, len(self.questions)))
            if row == len(self.questions):
                self.questions.append(msgspec.structs.replace(r, set=name) if renamed else r)
            elif r.extra and r.extra != (first := self.questions[row]).extra:
                self._changed_extra.update(
                    name for name, value in r.extra.items() if first.extra.get(name, value) != value
                )
                self.questions[row] = msgspec.structs.replace(first, extra=first.extra | r.extra)
        sets = {renamed.get(name, name): entry for name, entry in run.results.sets.items()}
        return sets, {
            "rows": np.array(rows, int),
            **{metric: np.array([getattr(r, metric) for r in records], float) for metric in METRICS},
            "seen": np.array([r.seen for r in records], bool),
            "cut": np.array([r.truncated or (r.windows or 0) > 1 for r in records], bool),
            "predictions": np.array([r.prediction and sys.intern(r.prediction) for r in records], object),
            "starts": np.array(
                [-1 if r.start is None or r.passage is not None else r.start for r in records], np.int32
            ),
        }

    def _member(
        self, run: FinishedRun, sets: dict[str, SetResult], label: str, read: dict[str, np.ndarray]
    ) -> RunScores:
        arrays = {}
        for name, absent in _ABSENT.items():
            arrays[name] = np.full(len(self.questions), absent, read[name].dtype)
            arrays[name][read["rows"]] = read[name]
        timed, present = {}, np.zeros(len(self.questions), bool)
        present[read["rows"]] = True
        for name, entry in sets.items():
            held = self.sets[name][present[self.sets[name]]].tolist() if 0 < entry.timed < entry.questions else []
            inputs = {(self.questions[n].question.strip(), self.questions[n].context) for n in held}
            if entry.timed >= max(len(inputs), 1):
                timed[name] = entry
        return RunScores(
            run, sets, label, read["rows"], arrays[self.metric], timed=timed, spoiled=self._spoiled, **arrays
        )

    @cached_property
    def context_keys(self) -> np.ndarray:
        return np.array([question.cluster for question in self.questions], "S")

    def common(self, members: Sequence[RunScores]) -> Rows:
        """The questions that all of `members` have a score for, less those that any of them was trained on.

        Where that leaves too few, it is none.
        """
        scored = np.logical_and.reduce([~np.isnan(member.f1) for member in members])
        left = scored & ~np.logical_or.reduce([member.seen for member in members])
        if too_few_unseen(int(left.sum()), int(scored.sum())):
            return {}
        return {name: rows[left[rows]] for name, rows in self.sets.items() if left[rows].any()}

    def trained_on(self, members: Sequence[RunScores]) -> str | None:
        """A sentence on the questions that `common` leaves out as training questions, if there are any."""
        scored = np.logical_and.reduce([~np.isnan(member.f1) for member in members])
        if not (trained := [member for member in members if (member.seen & scored).any()]):
            return None
        seen = int((scored & np.logical_or.reduce([member.seen for member in trained])).sum())
        names = " or ".join(member.label for member in trained)
        start = f"{names} was trained on {seen:,} of the {scored.sum():,} questions"
        return f"{start}, so those are left out." if self.common(members) else f"{start}, which leaves too few."

    def slices(self, column: str, rows: Rows) -> dict[str, np.ndarray]:
        """`rows` by their value in an extra column, whatever their set."""
        if plain_name(column) in map(plain_name, self._changed_extra):
            self.notes.append(f"The runs have different values in the column {column}. The last run's are taken.")
        held = ((row, self.questions[row].extra) for some in rows.values() for row in some.tolist())
        return {value: np.array(found) for value, found in slices_of(column, held).items()}

    @cached_property
    def contexts(self) -> dict[str, str]:
        """Their texts, by key."""
        wanted = {question.context for question in self.questions}
        texts: dict[str, str] = {}
        seen_data = set()
        for run in (member.run for member in self.members):
            if run.results.fingerprints["data"] not in seen_data:
                seen_data.add(run.results.fingerprints["data"])
                texts.update((context.key, context.text) for context in run.contexts())
        if lacking := len(wanted - texts.keys()):
            raise InputError(
                f"The runs' contexts.jsonl files lack {lacking:,} contexts. Their commands repair the runs."
            )
        return texts


def facets(run: FinishedRun) -> dict[str, object]:
    """All that a run's answers depend on, apart from its data."""
    results = run.results
    read = {"passages": results.passages}
    if not results.settings:
        prints = results.fingerprints
        made = (
            {"version": results.reader_version}
            if "predictions" not in prints
            else {"predictions": prints.get("logged", prints["predictions"])[:6]}
        )
        return made | read | {"no_answer_threshold": scoring_facts(results).get("no_answer_threshold")}
    runtime = {name: getattr(results, name) for name in ("precision", "recheck", "backend", "device")}
    return msgspec.structs.asdict(results.settings) | read | runtime | {"weights": results.fingerprints["weights"][:6]}


def labels(runs: Sequence[FinishedRun], without: str = "") -> list[str]:
    """Each run's reader, with what tells it from that reader's other runs. Only `without` may leave two the same."""
    described = [(run.results.reader, facets(run)) for run in runs]
    made = []
    for run, (name, own) in zip(runs, described, strict=True):
        others = [theirs for reader, theirs in described if reader == name]
        differing = [key for key in own if key != without and any(o.get(key, own[key]) != own[key] for o in others)]
        if "precision" in differing and "recheck" in differing:
            twins = (o for o in others if o.get("precision") == own["precision"] and o["recheck"] != own["recheck"])
            if own["precision"] != "int8" and not any(twins):
                differing.remove("recheck")
        asked = own | ({"length": run.results.length} if run.results.length else {})
        if "predictions" in differing and not without and not run.path.name.startswith(name):
            differing[differing.index("predictions")] = "folder"  # the name that the user chose says more than a hash
            asked["folder"] = run.path.name
        made.append(", ".join([name, *(_facet(key, asked[key]) for key in differing if asked[key] is not None)]))
    seen = Counter[str]()
    for number, label in enumerate([] if without else made):
        seen[label] += 1
        made[number] += f" ({seen[label]})" * (seen[label] > 1)
    return made


def _facet(key: str, value: object) -> str:
    name = key.replace("_", " ")
    if isinstance(value, bool):
        return name if value else f"no {name}"
    if key == "template":
        return f"template {fingerprint(value)[:4]}"
    return str(value) if key in ("precision", "backend", "device") or value == "full" else f"{name} {value}"
