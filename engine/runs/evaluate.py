"""One reader, at one length, over the question sets, into one run folder."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from ..artifacts.folder import ReaderFolder
from ..artifacts.seen import Seen
from ..backends.choice import Runtime
from ..data.sets import Data, QuestionSet
from ..kinds import kind_of
from ..runtime.environment import answer_versions
from ..runtime.executor import Executor, Started
from ..runtime.pipeline import quick_thread_switches
from ..runtime.shards import context_order, cut_shards
from ..text.prompts import cutter_for
from ..text.settings import Length, Settings
from ..text.tokenizer import stored_tokenizer
from ..types import Answer
from ..utils.progress import Bar, log, progress_bar
from ..utils.storage import fingerprint
from .corrections import corrections
from .finished import FinishedRun
from .folder import Job, RunFolder, claim
from .results import Results, timed_fields
from .sweep import Sweep
from .tally import Tally

_SETTINGS_VERSION = 2  # raise it only where a corrected result makes every earlier run another job


def fingerprints(reader: ReaderFolder, length: Length, settings: Settings, data: Data) -> dict[str, str]:
    corrected = corrections(reader, cutter_for(reader.card, stored_tokenizer(reader.path), settings), data)
    return {
        "weights": reader.manifest.weights,
        **({"re-check": "int16 alone"} if reader.slim and reader.graphs.precision == "int8" else {}),
        **data.fingerprints,
        "settings": fingerprint(
            settings.identity, length, reader.card.name, reader.card.untrained, _SETTINGS_VERSION, *corrected
        ),
    }


@dataclass(frozen=True)
class Evaluation:
    reader: ReaderFolder
    length: Length  # as it was asked for
    settings: Settings
    runtime: Runtime
    data: Data
    batch_size: int | None = None

    @cached_property
    def job(self) -> Job:
        return Job(
            fingerprints=fingerprints(self.reader, self.length, self.settings, self.data),
            sets=tuple(source.name for source in self.data.sets),
            runtime=self.runtime,
            versions=answer_versions(self.runtime),
        )


def run_evaluation(
    task: Evaluation,
    start: Callable[[], AbstractContextManager[Started]],
    out: Path,
    fresh: bool,
    sweep: Sweep | None = None,
) -> FinishedRun:
    """Do whatever of `task` the folder `out` does not hold yet. The executor is started only if there is work."""
    with claim(out, task.job, fresh) as folder:
        if stored := stored_run(folder, task.data):
            return stored
        began, card = time.perf_counter(), task.reader.card
        with start() as started:
            loaded = time.perf_counter()
            started.executor.warm_up()
            setup = {"load": loaded - began, "warm_up": time.perf_counter() - loaded}
            with quick_thread_switches():
                cutter = cutter_for(task.reader.card, stored_tokenizer(task.reader.path), task.settings)
                known = partial((sweep or Sweep()).answers, cutter=cutter)
                threshold = partial(kind_of(task.reader.card).threshold, task.settings)
                tallies = {source.name: Tally(source, threshold(source.rule.squad2)) for source in task.data.sets}
                answer_sets(card.name, task.data, started.executor, folder, known, tallies, card.decoder_only)
        if card.decoder_only:
            folder.sort_records(task.data)
        results = _results(task, tallies, setup, started)
        folder.finish(results)
        return FinishedRun(out, results)


def stored_run(folder: RunFolder, data: Data) -> FinishedRun | None:
    if not (results := folder.stored_results(data)):
        return None
    log.warning("%s is finished, so these are its stored figures. Give --fresh to run it again.", folder.path)
    return FinishedRun(folder.path, msgspec.structs.replace(results, missing_sets=data.missing))


def answer_sets(
    name: str,
    data: Data,
    executor: Executor,
    folder: RunFolder,
    reusable: Callable[[str], dict[str, Answer]],
    tallies: dict[str, Tally],
    by_context: bool = False,
) -> None:
    """Answer what `folder` lacks. `reusable` gives a set's answers from other runs, by id.

    With `by_context`, the questions on one context are asked together, wherever they stand in their set.
    """
    done: dict[str, set[str]] = defaultdict(set)
    for record in folder.begin(data):
        tallies[record.set].add([record])
        done[record.set].add(record.id)
    if done:
        log.info("Resuming %s, which holds %d answers.", folder.path, sum(map(len, done.values())))
    sets = data.sets
    with progress_bar("", sum(s.size * (1 - len(done[s.name]) / s.count) for s in sets)) as bar:
        for source in sets:
            bar.label(f"{name} on {source.name}")
            if known := reusable(source.name):
                done[source.name] |= _reuse(source, done[source.name], known, folder, tallies[source.name], bar)
            if len(done[source.name]) < source.count:
                ordered = source.reordered(context_order(source.questions())) if by_context else source
                _answer_set(ordered, done[source.name], executor, folder, tallies[source.name], bar)


def _reuse(
    source: QuestionSet, done: set[str], known: dict[str, Answer], folder: RunFolder, tally: Tally, bar: Bar
) -> set[str]:
    """Record the `known` answers, outside the clock, and give their ids."""
    for shard in cut_shards(q for q in source.questions() if q.id in known and q.id not in done):
        tally.add(folder.add(source, shard, [known[question.id] for question in shard]))
        bar.advance(sum(question.size for question in shard))
    return set(known)


def _answer_set(
    source: QuestionSet, done: set[str], executor: Executor, folder: RunFolder, tally: Tally, bar: Bar
) -> None:
    """A set's last answer comes before the next set's first read, so each second belongs to one set."""
    began = time.perf_counter()
    shards = ([question for question in shard if question.id not in done] for shard in cut_shards(source.questions()))
    with closing(executor.answer(filter(None, shards), bar.advance)) as answered:
        for shard in answered:
            tally.add(folder.add(source, shard.questions, shard.answers))
            tally.add_work(shard)
    tally.seconds = source.parse_seconds + time.perf_counter() - began


def _results(task: Evaluation, tallies: dict[str, Tally], setup: dict[str, float], started: Started) -> Results:
    card, seen = task.reader.card, Seen.load(task.reader.path)
    sets = {source.name: tallies[source.name].result(seen) for source in task.data.sets}
    rechecked = sum(entry.rechecked for entry in sets.values())
    return Results(
        reader=card.name,
        kind=card.kind,
        family=card.family,
        source=card.source,
        training=card.training,
        untrained=card.untrained,
        length=task.length,
        effective_length=task.settings.length,
        **msgspec.structs.asdict(task.runtime),
        recheck_threshold=started.recheck_threshold,
        rechecked_share=rechecked / sum(s.questions for s in sets.values()) if task.runtime.recheck else None,
        batch_size=task.batch_size,
        settings=msgspec.structs.replace(task.settings, language=task.data.request.language),
        fingerprints=task.job.fingerprints,
        **timed_fields(sets, task.data, task.job.versions),
        setup_seconds=setup,
        hardware=started.hardware,
        peak_memory_mb=started.peak_memory_mb(),
    )
