"""The one run loop: look the answers up, ask for the rest, score, and write."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..answering.asking import Asker, Lookup
from ..answering.protocol import Answerer, Task
from ..answering.store import AnswerStore
from ..data.question import Question
from ..data.sets import Data, QuestionSet
from ..scoring.records import Record, SetScorer
from ..scoring.verdicts import Verdicts
from ..utils.progress import log, progress_bar
from ..utils.storage import fingerprint, safe_name
from ..utils.workspace import Workspace
from .earlier import Earlier
from .finished import FinishedRun
from .folder import RunFolder, attempt_in, claim
from .job import Job
from .judged import judged
from .results import Results, SetResult, macro_averages, ratio
from .tally import Tally
from .timing import Timing, comparable


@dataclass(frozen=True)
class Evaluation:
    """One answerer on one data set."""

    answerer: Answerer
    data: Data
    threshold: float | None = None  # of the no-answer score. None leaves it to the reader and the set.
    earlier: Earlier | None = None  # answers to score again, in place of those of the run's own folder
    verdicts: Verdicts = field(default_factory=Verdicts)
    inputs: Sequence[Path] = ()  # files that it reads, other than the data

    @cached_property
    def job(self) -> Job:
        scoring = self.data.fingerprints | (
            {} if self.threshold is None else {"threshold": fingerprint(self.threshold)}
        )
        scoring |= {"judge": fingerprint(self.verdicts.judge.name)} if self.verdicts.judge else {}
        scoring |= {"labels": fingerprint(self.verdicts.labels.all)} if self.verdicts.labels else {}
        return Job.of(self.answerer.profile, scoring, tuple(source.name for source in self.data.sets))

    def scorer(self, source: QuestionSet) -> SetScorer:
        by_default = self.threshold is None and source.has_unanswerable
        return SetScorer(source, self.answerer.profile.default_threshold if by_default else self.threshold)


class SetRun:
    """One set on its way through the loop."""

    def __init__(self, scorer: SetScorer, asker: Asker, earlier: Callable[[], Earlier] = Earlier) -> None:
        """`earlier` is read only if the store lacks an answer."""
        self.scorer, self.source, self._asker = scorer, scorer.source, asker
        self._tally, self.timing = Tally(scorer), Timing()
        self._lookup = asker.look_up(self.source.keys(by_query=bool(asker.profile.identity)), scorer.threshold)
        if self._lookup.wanted and earlier().by_input:
            self._take_up(self._lookup, earlier())
        self.stored = sum(key in self._lookup.known for key in self._lookup.keys)
        self.wanted = self._lookup.wanted

    def _take_up(self, lookup: Lookup, earlier: Earlier) -> None:
        rest = self.source.part(wanted := lookup.wanted)
        found = zip(
            wanted, map(earlier.find, (query.id for query in rest.queries()), rest.inputs.tolist()), strict=True
        )
        length, threshold = self._asker.profile.length, self.scorer.threshold
        held = {lookup.keys[place]: given for place, given in found if given and given.holds(length, threshold)}
        self._asker.keep(lookup, held, earlier.conditions)

    def records(
        self, advance: Callable[[float], None], note: Callable[[str], None]
    ) -> Iterator[tuple[Sequence[Question], Sequence[Record]]]:
        source, keys, timed = self.source, iter(self._lookup.keys), set[int]()
        questions, contexts = source.questions(), source.context_keys()
        trained, done = self._asker.profile.seen, 0
        seen = np.isin(source.inputs, trained.trained if trained else np.empty(0, np.uint64))
        task = Task(source.name, self.scorer.threshold, advance, note)
        coming = self._asker.replies(self._lookup, lambda at: source.part(at).queries(), task, source.parse_seconds)
        with closing(coming):
            for ready in coming:
                asked = list(islice(questions, len(ready)))
                replies, done = [given.reply for given in ready], done + len(ready)
                records = self.scorer.records(
                    asked, list(islice(contexts, len(ready))), replies, seen[done - len(ready) : done]
                )
                distinct = {key: given for given, key in zip(ready, keys, strict=False) if key not in timed}
                timed.update(distinct)
                self.timing.add(distinct.values())
                self._tally.add(records)
                yield asked, records

    def result(self, timed_under: Sequence[int]) -> SetResult:
        asker, seen = self._asker, self._asker.profile.seen
        figures = self._tally.figures() | msgspec.structs.asdict(self.timing.speed(timed_under, asker.conditions))
        computed = self._lookup.computed
        if asker.profile.facts.get("versions"):  # else the answers were made elsewhere
            figures |= {"computed": computed, "reused": self.source.count - computed, "stored": self.stored}
        price, tokens = asker.profile.facts.get("price"), (figures["input_tokens"], figures["output_tokens"])
        if price and None not in tokens:
            figures["cost"] = sum(each * count for each, count in zip(price, tokens, strict=True)) / 1e6
        in_training, in_dev = seen.count(self.source.inputs) if seen else (0, 0)
        return SetResult(**figures, seen_in_training=in_training, seen_in_dev=in_dev)


def run_evaluation(task: Evaluation, out: Path | None, fresh: bool) -> FinishedRun:
    """Into `out`, or else into the workspace. The answerer is started only if there is something to ask."""
    profile, workspace = task.answerer.profile, Workspace()
    path = out or workspace.runs / f"{safe_name(profile.label)}-{task.job.key[:10]}"
    scorers = {source.name: task.scorer(source) for source in task.data.sets}
    with claim(path, own=not out), ExitStack() as stack:
        folder = RunFolder(path, task.job, fresh, profile.former_settings)
        folder.require_apart([*task.inputs, *filter(None, (source.source.table.path for source in task.data.sets))])
        scope = attempt_in(path, fresh) if profile.transient else ""
        asker = stack.enter_context(Asker(task.answerer, AnswerStore(workspace.answers), fresh, scope))

        @cache
        def earlier() -> Earlier:
            if task.earlier or fresh or profile.transient or not (profile.identity and folder.stored):
                return task.earlier or Earlier()
            return Earlier.of_folder(path, folder.stored, task.job, lambda name: scorers[name].threshold)

        runs = [SetRun(scorer, asker, earlier) for scorer in scorers.values()]
        earlier.cache_clear()
        if (stored := sum(run.stored for run in runs)) and (wanted := sum(len(run.wanted) for run in runs)):
            log.info(
                "Resuming: %s has answered %s of the questions before, and %s are left.",
                profile.name,
                *map("{:,}".format, (stored, wanted)),
            )
        folder.begin()
        with progress_bar("", sum(run.source.part(run.wanted).size for run in runs)) as bar:
            for run in runs:
                bar.label(f"{profile.name} on {run.source.name}")
                for questions, records in run.records(bar.advance, bar.note):
                    folder.add(questions, records)
        finished = folder.finish(_results(task, runs, asker))
        if task.verdicts:  # the answers are safe by now, and the judge's time and memory are not the reader's
            asker.close()
            (finished := judged(finished, task.verdicts)).save()
        return finished


def _results(task: Evaluation, runs: Sequence[SetRun], asker: Asker) -> Results:
    numbers = comparable((run.timing for run in runs), asker.conditions, asker.own)
    sets, request = {run.source.name: run.result(numbers) for run in runs}, task.data.request
    facts: dict[str, Any] = dict(asker.profile.facts)
    if numbers:
        facts |= msgspec.structs.asdict(asker.conditions[numbers[0]])
        del facts["measured"]
    if settings := facts.get("settings"):
        facts["settings"] = msgspec.structs.replace(
            settings, language=request.language, no_answer_threshold=task.threshold
        )
    if facts.get("recheck"):
        facts["rechecked_share"] = sum(s.rechecked for s in sets.values()) / sum(s.questions for s in sets.values())
    if facts.get("versions"):
        facts["versions"] = {"python": platform.python_version()} | facts["versions"]
    return Results(
        reader=asker.profile.name,
        fingerprints=task.job.fingerprints,
        averages=macro_averages(sets),
        sets=sets,
        missing_sets=task.data.missing,
        language=request.language,
        passages=request.passages,
        questions_per_s=ratio(sum(s.timed for s in sets.values()), sum(s.seconds for s in sets.values())),
        **facts,
    )
