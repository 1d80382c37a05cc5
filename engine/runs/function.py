"""A run whose answers come from a Python function: a user's own pipeline, or a hosted model."""

import re
import reprlib
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from itertools import chain, islice
from typing import Any

from ..data.question import Question
from ..data.sets import Data
from ..runtime.environment import describe_hardware
from ..runtime.pending_shard import AnsweredShard, Work
from ..runtime.pipeline import Advance
from ..utils.errors import RunError, one_line
from ..utils.options import OutputOptions
from ..utils.storage import fingerprint, safe_name
from ..utils.version import __version__
from ..utils.workspace import Workspace
from .evaluate import answer_sets, stored_run
from .finished import FinishedRun
from .folder import RECORDS_FILE, Job, claim
from .results import TimedScores, timed_fields
from .tally import Tally

AnswerFunction = Callable[[list[tuple[str, str]]], Iterable[str]]

FUNCTION_BATCH_SIZE = 32


class FunctionExecutor:
    """Each batch is recorded before the next is asked for, so a failure loses no answer."""

    def __init__(self, function: AnswerFunction, name: str, batch_size: int) -> None:
        self._function, self._name, self._batch_size = function, name, batch_size

    def warm_up(self) -> None:
        """A call may cost money, so none is made but for the data."""

    def answer(self, shards: Iterable[list[Question]], advance: Advance) -> Generator[AnsweredShard, None, None]:
        questions = chain.from_iterable(shards)
        while batch := list(islice(questions, self._batch_size)):
            began = time.perf_counter()
            answers = self._call(batch)
            yield AnsweredShard(batch, answers, len(batch), Work([time.perf_counter() - began], 0, 0))
            advance(sum(question.size for question in batch))

    def _call(self, batch: list[Question]) -> list[str]:
        where = f"the batch of {len(batch)} that starts at question {batch[0].id}"
        try:
            given: Any = self._function([(question.text, question.read_context) for question in batch])
            answers = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else None
        except Exception as error:
            raise RunError(
                f"{self._name} raised {type(error).__name__} on {where}: {one_line(error)[:300]}."
            ) from error
        if answers is None or len(answers) != len(batch):
            what = reprlib.repr(given) if answers is None else f"{len(answers)} answers"
            raise RunError(f"{self._name} returned {what} for {where}. Return a list with one string for each pair.")
        for question, answer in zip(batch, answers, strict=True):
            if not isinstance(answer, str) or re.search("[\ud800-\udfff]", answer):
                raise RunError(
                    f"{self._name} returned {reprlib.repr(answer)} for question {question.id}, which is not text. "
                    'Return one string for each pair, and "" for no answer.'
                )
        return [str(answer) for answer in answers]


def function_label(function: AnswerFunction) -> str:
    return safe_name(getattr(function, "__name__", type(function).__name__).strip("<>"))


def evaluate_function(
    function: AnswerFunction, name: str | None, data: Data, batch_size: int | None, output: OutputOptions
) -> FinishedRun:
    """Nothing shows whether a function has changed, so a run resumes only under a `name` that the caller gives."""
    label = name or function_label(function)
    job = Job(
        fingerprints={"function": fingerprint(name or uuid.uuid4().hex), **data.fingerprints},
        sets=tuple(source.name for source in data.sets),
    )
    out, batch_size = output.out or Workspace().runs / f"{label}-{job.key[:10]}", batch_size or FUNCTION_BATCH_SIZE
    with claim(out, job, output.fresh) as folder:
        if stored := stored_run(folder, data):
            return stored
        tallies = {source.name: Tally(source) for source in data.sets}
        try:
            answer_sets(label, data, FunctionExecutor(function, label, batch_size), folder, lambda _: {}, tallies)
        except RunError as error:
            way_on = "The same call goes on from there" if name else 'With name="...", a call goes on where it stopped'
            kept = f"{error} The answers so far are kept in {out / RECORDS_FILE}. {way_on}."
            raise RunError(kept) from error.__cause__
        sets = {set_name: tally.result() for set_name, tally in tallies.items()}
        results = TimedScores(
            reader=label,
            fingerprints=job.fingerprints,
            batch_size=batch_size,
            hardware=describe_hardware("cpu"),
            **timed_fields(sets, data, {"qaeval": __version__}),
        )
        folder.finish(results)
        return FinishedRun(out, results)
