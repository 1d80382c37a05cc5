"""Answers from a Python function: a user's own pipeline, or a hosted model."""

import asyncio
import inspect
import re
import reprlib
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from functools import cache
from itertools import islice
from typing import Any

from ..data.query import Query
from ..utils.errors import InputError, RunError, flag, one_line
from ..utils.hardware import describe_host
from ..utils.storage import fingerprint, safe_name
from ..utils.version import __version__
from .protocol import Answered, Answerer, Conditions, Profile, Reply, Task

AnswerFunction = Callable[[list[tuple[str, str]]], Iterable[str] | Awaitable[Iterable[str]]]
FUNCTION_BATCH_SIZE = 32


def function_label(function: object) -> str:
    return safe_name(getattr(function, "__name__", type(function).__name__).strip("<>"))


def awaited(result: Any) -> Any:
    """What a function has returned, or for an async one what that comes to."""
    if not inspect.isawaitable(result):
        return result

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await result, None
        except BaseException as error:  # a KeyboardInterrupt or a SystemExit would end the loop
            return None, error

    future = asyncio.run_coroutine_threadsafe(outcome(), _event_loop())
    try:
        value, error = future.result()
    finally:
        future.cancel()  # after Ctrl-C
    if error:
        raise error
    return value


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """In a thread of its own, since a notebook's is busy with the caller. It lasts, since clients are bound to one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="qaeval-async", daemon=True).start()
    return loop


class FunctionAnswerer(Answerer):
    """Nothing shows whether a function has changed, so its answers are stored only under a `version`.

    Each batch is given back before the next is asked for, so a failure loses no answer.
    """

    def __init__(self, function: AnswerFunction, name: str | None, version: str | None, batch_size: int | None) -> None:
        label = name or function_label(function)
        if version is not None and not (name or getattr(function, "__name__", "").isidentifier()):
            raise InputError(
                f"{flag('reader-version')} vouches for a function by its name, and this one has none. Give "
                f"{flag('name')}."
            )
        self._function, self._batch_size = function, batch_size or FUNCTION_BATCH_SIZE
        self._conditions = Conditions(hardware=describe_host(), batch_size=self._batch_size)
        own = fingerprint(name or uuid.uuid4().hex) if version is None else fingerprint(label, version)
        self.profile = Profile(
            name=label,
            fingerprints={"function": own},
            identity=None if version is None else own,
            facts={"versions": {"qaeval": __version__}, "reader_version": version},
        )

    def conditions(self) -> Conditions:
        return self._conditions

    def answer(self, queries: Iterable[Query], task: Task) -> Generator[Answered, None, None]:
        coming = iter(queries)
        while batch := list(islice(coming, self._batch_size)):
            began = time.perf_counter()
            replies = [Reply(text) for text in self._call(batch)]
            task.advance(sum(query.size for query in batch))
            yield Answered(batch, replies, [time.perf_counter() - began])

    def _call(self, batch: list[Query]) -> list[str]:
        name, where = self.profile.name, f"the batch of {len(batch)} that starts at question {batch[0].id}"
        kept = "The answers so far are kept in the store, and the same call goes on from there."
        if not self.profile.identity:
            kept = (
                f"The answers so far are kept in the run folder. Only a call with a {flag('reader-version')} goes on."
            )
        try:
            given = awaited(self._function([(query.text, query.read_context) for query in batch]))
            answers = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else None
        except Exception as error:
            cause = f"{type(error).__name__} on {where}: {one_line(error)[:300]}"
            raise RunError(f"{name} raised {cause}. {kept}") from error
        if answers is None or len(answers) != len(batch):
            what = reprlib.repr(given) if answers is None else f"{len(answers)} answers"
            raise RunError(f"{name} returned {what} for {where}. Return a list with one string for each pair. {kept}")
        for query, answer in zip(batch, answers, strict=True):
            if not isinstance(answer, str) or re.search("[\ud800-\udfff]", answer):
                raise RunError(
                    f"{name} returned {reprlib.repr(answer)} for question {query.id}, which is not text. Return one "
                    f'string for each pair, and "" for no answer. {kept}'
                )
        return [str(answer) for answer in answers]
