"""Carries a race out: who is loaded, who answers which questions, and the run that each reader ends with."""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..answering.asking import Asker
from ..answering.store import AnswerStore
from ..data.sets import Data, QuestionSet
from ..scoring.metrics import Metric
from ..scoring.records import Record
from ..utils.errors import InputError, OutOfMemoryError
from ..utils.hardware import free_memory
from ..utils.progress import log, progress_bar
from ..utils.storage import fingerprint
from ..utils.workspace import Workspace
from .finished import FinishedRun
from .folder import RunFolder, attempt_in, claim, end_attempt
from .judged import too_few_unseen
from .loop import Evaluation, results_of
from .race import FIRST_ROUND, Draw, Race, rounds_of
from .results import Raced, ratio
from .set_run import SetRun
from .tally import with_scores_of

_BLOCK = 4  # questions on one context, where some reader reads that only once for all of them
_FIRST_ROUND_ON_A_GPU = 1024  # fewer would not fill its batches


class Standing(NamedTuple):
    label: str
    questions: int
    score: float  # on those
    state: str  # chosen, in, out, or finished


class Entrant:
    """One reader, with the records that it has so far."""

    def __init__(self, label: str, task: Evaluation, path: Path, fresh: bool, stack: ExitStack) -> None:
        self.label, self.task, self.path, self._fresh, profile = label, task, path, fresh, task.answerer.profile
        stack.enter_context(claim(path, own=False))
        RunFolder(path, task.job, fresh, profile.former_settings).require_apart(task.files)
        scope = attempt_in(path, fresh) if profile.transient else ""
        self.asker = Asker(task.answerer, AnswerStore(Workspace().answers), fresh, scope, alone=False)
        stack.enter_context(self.asker)
        self._runs = [SetRun(task.scorer(source), self.asker) for source in task.data.sets]
        self._records: list[dict[int, Record]] = [{} for _ in self._runs]  # by their places in the set
        self._earlier = cache(lambda: task.earlier_in(path, fresh))

    @property
    def seconds(self) -> float | None:
        """That a question takes."""
        sums = [sums for run in self._runs for number, sums in run.timing.sums.items() if number]
        return ratio(sum(each.seconds for each in sums), sum(each.answers for each in sums))

    def left(self) -> list[np.ndarray]:
        sets = zip(self.task.data.sets, self._records, strict=True)
        return [np.setdiff1d(np.arange(source.count), list(held)) for source, held in sets]

    def look_up(self, places: Sequence[np.ndarray]) -> bool:
        """Gives whether it has to be asked."""
        self._places = [own.tolist() for own in places]
        for run, source, own in zip(self._runs, self.task.data.sets, self._places, strict=True):
            run.look_up(source.part(own), self._earlier)
        return any(run.wanted.count for run in self._runs)

    def answer(self) -> list[list[Record]]:
        """Each set's, of what was last looked up."""
        with progress_bar("", sum(run.wanted.size for run in self._runs)) as bar:
            made = [[record for _, records in run.records(bar) for record in records] for run in self._runs]
        names = [source.name for source in self.task.data.sets]
        judged = iter(self.task.verdicts.applied([record for own in made for record in own], self.path, names))
        for held, places in zip(self._records, self._places, strict=True):
            held.update(zip(places, judged, strict=False))
        return [[held[place] for place in places] for held, places in zip(self._records, self._places, strict=True)]

    def finish(self, raced: Raced) -> FinishedRun:
        sets = [
            _answered(source, sorted(held)) for source, held in zip(self.task.data.sets, self._records, strict=True)
        ]
        task = dataclasses.replace(self.task, data=dataclasses.replace(self.task.data, sets=sets))
        folder, records = RunFolder(self.path, task.job, self._fresh, task.answerer.profile.former_settings), []
        folder.begin()
        for source, held in zip(sets, self._records, strict=True):
            records += (own := [held[place] for place in sorted(held)])
            folder.add(list(source.questions()), own) if own else None
        results = with_scores_of(results_of(task, self._runs, self.asker), records)
        judge = task.verdicts.judge
        return folder.finish(msgspec.structs.replace(results, race=raced, judge=judge and judge.name))


def _answered(source: QuestionSet, places: list[int]) -> QuestionSet:
    if len(places) == source.count:
        return source
    part = source.part(places)
    return dataclasses.replace(part, fingerprint=fingerprint(source.fingerprint, places), official=False, partial=True)


def run_race(
    tasks: dict[str, Evaluation],
    folders: Sequence[Path],
    metric: Metric,
    margin: float,
    whole: bool,
    fresh: bool,
    shown: Callable[[list[Standing]], None],
) -> list[FinishedRun]:
    """A run for each of `tasks`, which are by label and share their data. `shown` is told of each round's end."""
    first = next(iter(tasks.values()))
    profiles, data = [task.answerer.profile for task in tasks.values()], first.data
    pools = _pools(data, [profile.seen.trained for profile in profiles if profile.seen])
    racing = [number for number, pool in enumerate(pools) if len(pool)]
    block = _BLOCK if any(profile.by_context for profile in profiles) else 1
    draws = [_draw(data.sets[number].part(pools[number].tolist()), block) for number in racing]
    on_gpu = any(str(profile.facts.get("device")).startswith("cuda") for profile in profiles)
    rounds = rounds_of(draws, None if whole or len(tasks) == 1 else _FIRST_ROUND_ON_A_GPU if on_gpu else FIRST_ROUND)
    race = Race(draws, rounds, len(tasks), margin)
    with ExitStack() as stack:
        if first.verdicts.judge:
            stack.enter_context(first.verdicts.judge.kept_loaded())
        entrants = [Entrant(*entry, path, fresh, stack) for entry, path in zip(tasks.items(), folders, strict=True)]
        while race.choice is None:
            places = {reader: dict(zip(racing, race.next_places(reader), strict=True)) for reader in race.due}
            due = {entrants[r]: [pool[own.get(n, [])] for n, pool in enumerate(pools)] for r, own in places.items()}
            for entrant, records in _answer(due, entrants, try_first=race.round == 1).items():
                scores = [[getattr(record, metric) for record in records[number]] for number in racing]
                race.add(entrants.index(entrant), scores, entrant.seconds)
            race.settle()
            for entrant in (entrant for entrant, running in zip(entrants, race.running, strict=True) if not running):
                entrant.asker.close()
            shown([_standing(race, reader, entrant.label) for reader, entrant in enumerate(entrants)])
        if len(rounds) == 1:  # also the questions that could decide nothing
            _answer({entrant: entrant.left() for entrant in entrants}, entrants, try_first=False)
        name, runs = uuid.uuid4().hex[:16], []
        for reader, entrant in enumerate(entrants):
            both = int(min(race.done[reader], race.done[race.choice]))
            raced = Raced(
                name=name,
                metric=metric,
                margin=margin,
                chosen=reader == race.choice,
                whole=len(rounds) == 1,
                of=sum(rounds[-1]),
                questions=sum(rounds[both - 1]),
                score=float(race.means(both)[reader]),
                chosen_score=float(race.means(both)[race.choice]),
                least_lead=None if reader == race.choice else float(race.bounds[race.choice, reader]),
            )
            runs.append(entrant.finish(raced))
    for entrant in entrants:
        end_attempt(entrant.path)
    return runs


def _pools(data: Data, trained: Sequence[np.ndarray]) -> list[np.ndarray]:
    """In each set, the places of the questions that can decide: they have gold answers, and trained no reader."""
    scored = [source.source.index["has_gold"][source.rows] > 0 for source in data.sets]
    seen = np.concatenate([np.empty(0, np.uint64), *trained])
    pools = [np.flatnonzero(own & ~np.isin(source.inputs, seen)) for source, own in zip(data.sets, scored, strict=True)]
    left, count = sum(map(len, pools)), int(sum(own.sum() for own in scored))
    if not count:
        raise InputError("The questions have no gold answers, so no reader can be chosen. Add them.")
    if too_few_unseen(left, count):
        raise InputError(
            f"A reader was trained on {count - left:,} of the {count:,} questions, which leaves too few to choose by. "
            "Give other questions."
        )
    if left < count:
        log.info("%s questions trained one of the readers, and so decide nothing.", f"{count - left:,}")
    return pools


def _draw(pool: QuestionSet, block: int) -> Draw:
    index = pool.source.index[pool.rows]
    return Draw.of(index["query"], index["context"], block)


def _standing(race: Race, reader: int, label: str) -> Standing:
    done = int(race.done[reader])
    running = race.choice is None and race.running[reader]
    state = (
        "chosen" if reader == race.choice else "finished" if done == len(race.rounds) else "in" if running else "out"
    )
    return Standing(label, sum(race.rounds[done - 1]), float(race.means(done)[reader]), state)


def _answer(
    due: dict[Entrant, list[np.ndarray]], entrants: Sequence[Entrant], try_first: bool
) -> dict[Entrant, list[list[Record]]]:
    """With `try_first`, every reader that will be asked has loaded once before any answers."""
    asked = [entrant for entrant, places in due.items() if entrant.look_up(places)]
    for entrant in asked if try_first else ():
        _load(entrant, entrants)
    answered = {}
    for entrant in sorted(due, key=lambda entrant: not entrant.asker.started):  # the loaded first: they may have to go
        if entrant in asked:
            _load(entrant, entrants)
        answered[entrant] = entrant.answer()
    return answered


def _load(entrant: Entrant, entrants: Sequence[Entrant]) -> None:
    """Readers stay loaded for as long as the next one has room, and else take turns."""
    others = [other.asker for other in entrants if other is not entrant and other.asker.started]
    needed = entrant.asker.profile.memory
    # What a loaded reader may yet take for its close calls is about half of its whole need.
    while others and not entrant.asker.started and needed + sum(o.profile.memory for o in others) / 2 > free_memory():
        others.pop().close()
    try:
        entrant.asker.start()
    except OutOfMemoryError:  # a GPU's
        if not others:
            raise
        for other in others:
            other.close()
        entrant.asker.start()
