"""Answers from a local model, in this process or on Ray's workers."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import product

import msgspec

from ..artifacts.folder import ReaderFolder
from ..artifacts.seen import Seen
from ..backends.choice import Choice
from ..data.query import Query
from ..kinds import kind_of
from ..runtime.environment import answer_versions
from ..runtime.loading import Started
from ..runtime.pipeline import quick_thread_switches
from ..runtime.shards import cut_shards
from ..text.settings import Length, Settings
from ..text.tokenizer import stored_tokenizer
from ..utils.storage import fingerprint
from .protocol import Answered, Answerer, Conditions, Profile, Reply, Task

_ANSWERS_VERSION = 2  # raise it where a corrected result makes every earlier answer another reader's
_BYTES_A_PARAMETER, _BYTES_IN_INT16 = 8, 5  # with room to compute


class ModelAnswerer(Answerer):
    def __init__(
        self,
        reader: ReaderFolder,
        length: Length,
        settings: Settings,
        choice: Choice,
        batch_size: int | None,
        start: Callable[[], AbstractContextManager[Started]],
    ) -> None:
        """`length` is as it was asked for."""
        self._start, self._batch_size, self._setup = start, batch_size, dict[str, float]()
        card, runtime, versions = reader.card, choice.runtime, answer_versions(choice.runtime)
        each = _BYTES_IN_INT16 if runtime.precision == "int16" else _BYTES_A_PARAMETER
        weights = {"weights": reader.manifest.weights}
        if reader.slim and reader.graphs.precision == "int8":
            weights["re-check"] = "int16 alone"
        if settings.system is not None or settings.examples:  # the weights' covers only what a single turn shows of it
            weights["chat template"] = fingerprint(stored_tokenizer(reader.path).template)

        def settings_print(values: dict[str, object], *corrections: str) -> str:
            return fingerprint(values, length, card.name, card.untrained, _ANSWERS_VERSION, *corrections)

        # Release 0.2 also hashed the threshold, and the corrections of release 0.1's answers that a run needed.
        thresholds: list[dict[str, object]] = [{}, {"no_answer_threshold": settings.no_answer_threshold}]
        corrections = (), ("segment ids",), ("long questions",), ("segment ids", "long questions")
        self.profile = Profile(
            name=card.name,
            fingerprints=weights | {"settings": settings_print(settings.identity)},
            former_settings=[settings_print(settings.identity | t, *c) for t, c in product(thresholds, corrections)],
            identity=fingerprint(
                weights,
                settings.identity | {"length": None},
                [runtime.backend, runtime.precision, runtime.recheck, choice.processor],
                versions,
                _ANSWERS_VERSION,
            ),
            length=settings.length,
            facts={name: getattr(card, name) for name in ("kind", "family", "source", "training", "untrained")}
            | {"length": length, "effective_length": settings.length, "settings": settings, "versions": versions}
            | {"revision": card.revision or None}
            | msgspec.structs.asdict(runtime),
            default_threshold=kind_of(card).default_threshold,
            by_context=kind_of(card).shares_contexts,
            memory=each * reader.manifest.parameters * (runtime.device == "cpu"),
            seen=Seen.load(reader.path),
        )

    @contextmanager
    def started(self) -> Iterator[None]:
        began = time.perf_counter()
        with self._start() as self._started:
            loaded = time.perf_counter()
            self._started.executor.warm_up()
            self._setup = {"load": loaded - began, "warm_up": time.perf_counter() - loaded}
            try:
                yield
            finally:
                del self._started  # the next reader needs the memory

    def conditions(self) -> Conditions:
        return Conditions(
            hardware=self._started.hardware,
            batch_size=self._batch_size,
            recheck_threshold=self._started.recheck_threshold,
            setup_seconds=self._setup,
            peak_memory_mb=self._started.peak_memory_mb(),
        )

    def answer(self, queries: Iterable[Query], task: Task) -> Generator[Answered, None, None]:
        shards = self._started.executor.answer(cut_shards(queries), task.advance, task.threshold)
        with quick_thread_switches(), closing(shards):
            for shard in shards:
                replies, work = [Reply(**msgspec.structs.asdict(answer)) for answer in shard.answers], shard.work
                padding = work.padded_tokens / work.tokens - 1 if work.tokens else 0.0
                yield Answered(shard.queries, replies, work.seconds, padding, self._started.doubt, shard.least_lengths)
