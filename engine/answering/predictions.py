"""Answers that were made elsewhere. They are told apart by their questions' ids, and are not stored."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice

from ..data.query import Query
from .protocol import Answered, Answerer, Profile, Reply, Task

_AT_ONCE = 384
_NO_PREDICTION = Reply(None)


class PredictionAnswerer(Answerer):
    def __init__(self, profile: Profile, find: Callable[[str, str], Reply | None]) -> None:
        """`find` takes a set's name and a question's id."""
        self.profile, self._find = profile, find

    def answer(self, queries: Iterable[Query], task: Task) -> Generator[Answered, None, None]:
        coming = iter(queries)
        while batch := list(islice(coming, _AT_ONCE)):
            task.advance(sum(query.size for query in batch))
            yield Answered(batch, [self._find(task.set, query.id) or _NO_PREDICTION for query in batch])
