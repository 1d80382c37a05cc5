"""Finds a peer's fastest stream count and batch size, by hill climbing on a few questions."""

from collections.abc import Callable, Sequence
from functools import cache

from qaeval.engine.data.question import Question
from qaeval.engine.utils import hardware

from .results import Setting

_GAIN = 1.02  # a smaller difference on a few questions is noise


def usual_setting(generative: bool, on_cpu: bool) -> Setting:
    """Where the search starts: what is fastest for most tools."""
    return Setting(hardware.cores(), 4 if generative else 1) if on_cpu else Setting(1, 128)


def similar_lengths(questions: Sequence[Question], count: int) -> list[Question]:
    """The middle `count` by length. Few questions of mixed lengths would pad more than a sorted pass does."""
    start = max(0, (len(questions) - count) // 2)
    return sorted(questions, key=lambda question: question.size)[start : start + count]


def climb(
    start: Setting, seconds: Callable[[Setting, int], float], fewest: int, most: int, vary_streams: bool
) -> list[Setting]:
    """Each setting that was the best so far.

    Double the batch size while that gains, or else halve it. Then halve the streams while that gains.

    `seconds` times a setting on a number of questions. Two settings are compared on the same number, between `fewest`
    and `most`, and enough to give every stream of both a full batch.
    """
    seconds, best, steps = cache(seconds), start, [start]

    def follow(step: Callable[[Setting], Setting]) -> bool:
        nonlocal best
        origin = best
        while 0 < (tried := step(best)).streams * tried.batch_size <= max(most, best.streams * best.batch_size):
            count = min(most, max(fewest, *(one.streams * one.batch_size for one in (best, tried))))
            if seconds(best, count) <= _GAIN * seconds(tried, count):
                break
            steps.append(best := tried)
        return best != origin

    if not follow(lambda at: Setting(at.streams, at.batch_size * 2)):
        follow(lambda at: Setting(at.streams, at.batch_size // 2))
    if vary_streams:  # each stream that remains has twice the threads, and takes twice the batch
        follow(lambda at: Setting(at.streams // 2, at.batch_size * 2))
    return steps
