"""The one run loop: look the answers up, ask for the rest, score, and write."""

import platform
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from ..answering.asking import Asker
from ..answering.protocol import Answerer
from ..answering.store import AnswerStore
from ..data.sets import Data, QuestionSet
from ..scoring.records import SetScorer
from ..scoring.verdicts import Verdicts
from ..utils.progress import log, progress_bar
from ..utils.storage import fingerprint, safe_name
from ..utils.workspace import Workspace
from .earlier import Earlier
from .finished import FinishedRun
from .folder import RunFolder, attempt_in, claim
from .job import Job, stored_job
from .judged import judged
from .results import Results, macro_averages, ratio
from .set_run import SetRun
from .timing import comparable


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

    @property
    def files(self) -> list[Path]:
        """All that it reads."""
        return [*self.inputs, *filter(None, (source.source.table.path for source in self.data.sets))]

    def earlier_in(self, path: Path, fresh: bool) -> Earlier:
        """The answers that it can take up from its own folder, unless it has been given others."""
        profile, sets = self.answerer.profile, {source.name: source for source in self.data.sets}
        if self.earlier or fresh or profile.transient or not (profile.identity and (stored := stored_job(path))):
            return self.earlier or Earlier()
        return Earlier.of_folder(path, stored, self.job, lambda name: self.scorer(sets[name]).threshold)

    def scorer(self, source: QuestionSet) -> SetScorer:
        by_default = self.threshold is None and source.has_unanswerable
        profile = self.answerer.profile
        return SetScorer(
            source, profile.default_threshold if by_default else self.threshold, "versions" in profile.facts
        )


def run_evaluation(task: Evaluation, out: Path | None, fresh: bool) -> FinishedRun:
    """Into `out`, or else into the workspace. The answerer is started only if there is something to ask."""
    profile, workspace = task.answerer.profile, Workspace()
    path = out or workspace.runs / f"{safe_name(profile.label)}-{task.job.key[:10]}"
    with claim(path, own=not out), ExitStack() as stack:
        folder = RunFolder(path, task.job, fresh, profile.former_settings)
        folder.require_apart(task.files)
        scope = attempt_in(path, fresh) if profile.transient else ""
        asker = stack.enter_context(Asker(task.answerer, AnswerStore(workspace.answers), fresh, scope))
        runs = [SetRun(task.scorer(source), asker) for source in task.data.sets]
        earlier = cache(lambda: task.earlier_in(path, fresh))
        for run, source in zip(runs, task.data.sets, strict=True):
            run.look_up(source, earlier)
        earlier.cache_clear()
        stored, wanted = sum(run.stored for run in runs), sum(run.wanted.count for run in runs)
        if stored and wanted:
            log.info(
                "%s", f"Resuming: {profile.name} has answered {stored:,} of the questions, and {wanted:,} are left."
            )
        folder.begin()
        with progress_bar("", sum(run.wanted.size for run in runs)) as bar:
            for questions, records in (scored for run in runs for scored in run.records(bar)):
                folder.add(questions, records)
        finished = folder.finish(results_of(task, runs, asker))
        if task.verdicts:  # the answers are safe by now, and the judge's time and memory are not the reader's
            asker.close()
            (finished := judged(finished, task.verdicts)).save()
        return finished


def results_of(task: Evaluation, runs: Sequence[SetRun], asker: Asker) -> Results:
    numbers = comparable((run.timing for run in runs), asker.conditions, asker.own)
    sets, request = (
        {s.name: run.result(s, numbers) for s, run in zip(task.data.sets, runs, strict=True)},
        task.data.request,
    )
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
