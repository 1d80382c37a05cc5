"""A finished run under a judge's or people's verdicts."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..scoring.records import Record, by_rules
from ..scoring.verdicts import Verdicts
from ..utils.errors import InputError, flag
from .finished import FinishedRun

_ENOUGH_UNSEEN = 30  # questions


def judged(run: FinishedRun, verdicts: Verdicts) -> FinishedRun:
    """In memory. Its folder stays as it is."""
    if not verdicts:
        return run
    records = list(run.records())
    if verdicts.judge and (run.results.judge or any(entry.labelled for entry in run.results.sets.values())):
        contexts = run.context_texts(records)
        records = [by_rules(record, contexts[record.context]) for record in records]
    anew = run.with_records(verdicts.applied(records, run.path, run.results.sets))
    anew.results = replace(anew.results, judge=verdicts.judge.name if verdicts.judge else run.results.judge)
    return anew


def unseen(run: FinishedRun, records: Sequence[Record]) -> list[Record]:
    """Those that can decide something: scored, and not among the questions that trained the reader."""
    require_marks(run, records)
    scored = [record for record in records if record.f1 is not None]
    left = [record for record in scored if not record.seen]
    if too_few_unseen(len(left), len(scored)):
        raise InputError(
            f"{run.results.reader} was trained on {len(scored) - len(left):,} of the {len(scored):,} questions of "
            f"{run.path}, which leaves too few to judge it by. Run it on other questions."
        )
    return left


def unstopped(run: FinishedRun) -> FinishedRun:
    """Refuses one that a race left with a sample, whose size its own scores decided."""
    if (race := run.results.race) and race.questions < race.of:
        raise InputError(
            f"A race stopped {run.path} after {race.questions:,} of its {race.of:,} questions. Run that reader on all "
            f"of them, or repeat choose with {flag('all')}."
        )
    return run


def require_marks(run: FinishedRun, records: Sequence[Record]) -> None:
    if sum(entry.seen_in_training for entry in run.results.sets.values()) > sum(record.seen for record in records):
        raise InputError(
            f"{run.results.reader} was trained on some questions of {run.path}, whose records do not say which. Repeat "
            "its command, which marks them."
        )


def too_few_unseen(left: int, scored: int) -> bool:
    return left < min(_ENOUGH_UNSEEN, scored / 2)
