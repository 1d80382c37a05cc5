"""The shard is the unit of work: consecutive questions of one set, cut the same way on every machine."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from ..data.query import Query

Q = TypeVar("Q", bound=Query)
SHARD_QUESTIONS = 384
SHARD_CHARACTERS = 1_000_000


def cut_shards(questions: Iterable[Q]) -> Iterator[list[Q]]:
    shard: list[Q] = []
    size = 0
    for question in questions:
        shard.append(question)
        size += question.size
        if len(shard) == SHARD_QUESTIONS or size >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard


def join_shards(shards: Iterable[Sequence[Query]], count: int) -> Iterator[list[Query]]:
    """Each `count` shards as one."""
    stream = iter(shards)
    while joined := [question for shard in islice(stream, count) for question in shard]:
        yield joined
