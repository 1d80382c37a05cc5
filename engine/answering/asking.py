"""Looks replies up in the store, and asks an answerer only for the rest."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import msgspec

from ..data.query import Query, context_order
from ..utils.storage import fingerprint
from .protocol import Answered, Answerer, Conditions, Task
from .store import AnswerStore, Given

Queries = Callable[[Sequence[int]], Iterable[Query]]  # gives those at some places
_MOST_AT_ONCE = 384


@dataclass
class Lookup:
    """What is known of some queries, and what is left to ask."""

    keys: list[int]  # of each query. Those with one key are asked once.
    known: dict[int, Given]
    computed: int = 0

    @property
    def wanted(self) -> list[int]:
        """The place of the first query with each key that is not known."""
        firsts = {key: place for place, key in reversed(list(enumerate(self.keys))) if key not in self.known}
        return sorted(firsts.values())


class Asker(ExitStack):
    """One answerer behind the store. It starts at the first query that the store lacks, and stays until the end."""

    def __init__(
        self, answerer: Answerer, store: AnswerStore, fresh: bool = False, scope: str = "", alone: bool = True
    ) -> None:
        """Stored replies are shared only among askers of one `scope`.

        Unless it is `alone`, other readers load and go in this process, and its peak memory is not known.
        """
        super().__init__()
        self.answerer, self.profile, self._store, self._fresh = answerer, answerer.profile, store, fresh
        identity = self.profile.identity
        self._identity = fingerprint(identity or self.profile.fingerprints, scope) if scope else identity
        self.own = new_number()  # of the conditions of what is computed here
        self.conditions: dict[int, Conditions] = {}  # of every reply so far
        self.started, self._alone = False, alone

    def __exit__(self, *failure: Any) -> bool:
        """It may be started again."""
        self.started = False
        self._store.close()
        return bool(super().__exit__(*failure))

    def start(self) -> None:
        if not self.started:
            self.enter_context(self.answerer.started())
            self.started = True

    def look_up(self, keys: list[int], threshold: float | None) -> Lookup:
        if self._fresh or not self._identity:
            return Lookup(keys, {})
        known = self._store.get(self._identity, keys, self.profile.length, threshold)
        self.conditions |= self._store.conditions({given.conditions for given in known.values()})
        return Lookup(keys, known)

    def keep(self, lookup: Lookup, replies: Mapping[int, Given], conditions: Mapping[int, Conditions]) -> None:
        lookup.known |= replies
        self.conditions |= conditions
        if self._identity and replies:
            self._store.put(self._identity, replies, self.profile.length, conditions)

    def replies(
        self, lookup: Lookup, queries: Queries, task: Task, overhead: float = 0.0
    ) -> Generator[list[Given], None, None]:
        """In the queries' order, as soon as they are there. Each query has already cost `overhead` seconds."""
        known, left, ready = lookup.known, Counter(lookup.keys), list[Given]()
        with closing(self._asked(lookup, lookup.wanted, queries, task, overhead)) as coming:
            for key in lookup.keys:
                if ready and (key not in known or len(ready) == _MOST_AT_ONCE):
                    yield ready
                    ready = []
                while key not in known:
                    next(coming)
                left[key] -= 1
                ready.append(known[key] if left[key] else known.pop(key))
            if ready:
                yield ready

    def _asked(
        self, lookup: Lookup, wanted: list[int], queries: Queries, task: Task, overhead: float
    ) -> Generator[None, None, None]:
        """Each step takes in what the answerer gives next."""
        keys: dict[str, int] = {}
        if self.profile.by_context:
            wanted = [wanted[number] for number in context_order(queries(wanted))]
        self.start()

        def noted() -> Iterator[Query]:
            for place, query in zip(wanted, queries(wanted), strict=True):
                keys[query.id] = lookup.keys[place]
                yield query

        last = time.perf_counter()
        with closing(self.answerer.answer(noted(), task)) as answered:
            for part in answered:
                conditions, now = self.answerer.conditions(), time.perf_counter()
                if conditions and not self._alone:
                    conditions = msgspec.structs.replace(conditions, peak_memory_mb=None)
                costed = _costed(part, task, self.own if conditions else 0, now - last, overhead)
                replies = {keys.pop(query.id): given for query, given in zip(part.queries, costed, strict=True)}
                self.keep(lookup, replies, {self.own: conditions} if conditions else {})
                lookup.computed += len(replies) * bool(conditions)
                last = now
                yield


def new_number() -> int:
    return secrets.randbits(62) + 1


def _costed(part: Answered, task: Task, conditions: int, seconds: float, overhead: float) -> list[Given]:
    """The replies share their time by their tokens, or else equally."""
    count, weights = len(part.replies), [reply.tokens or 1 for reply in part.replies]
    unit = seconds / sum(weights)
    costed = [
        Given(reply, least, task.threshold, part.doubt, conditions, overhead + unit * weight, (), part.padding)
        for reply, least, weight in zip(part.replies, part.least_lengths or [0] * count, weights, strict=True)
    ]
    for number, latency in enumerate(part.latencies):
        given = costed[number * count // len(part.latencies)]
        given.latencies = (*given.latencies, latency)
    return costed
