"""The shard is the unit of work: consecutive questions of one set, cut the same way on every machine."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..data.question import Question

SHARD_QUESTIONS = 384
SHARD_CHARACTERS = 1_000_000


def cut_shards(questions: Iterable[Question]) -> Iterator[list[Question]]:
    shard: list[Question] = []
    size = 0
    for question in questions:
        shard.append(question)
        size += question.size
        if len(shard) == SHARD_QUESTIONS or size >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard


def join_shards(shards: Iterable[list[Question]], count: int) -> Iterator[list[Question]]:
    """Each `count` shards as one."""
    stream = iter(shards)
    while joined := [question for shard in islice(stream, count) for question in shard]:
        yield joined


def context_order(questions: Iterable[Question]) -> list[int]:
    """Their indices, with all questions on one context where the first of them stands."""
    firsts: dict[int, int] = {}
    keys = [firsts.setdefault(hash(question.read_context), number) for number, question in enumerate(questions)]
    return sorted(range(len(keys)), key=keys.__getitem__)
