"""A set's speed, from what each of its answers cost when it was computed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..answering.protocol import Conditions
from ..answering.store import Given
from .results import Latency, Speed, ratio


@dataclass
class _Sums:
    answers: int = 0
    seconds: float = 0.0
    tokens: int = 0
    padding: float = 0.0
    latencies: list[float] = field(default_factory=list)


class Timing:
    """Sums for each of the conditions that its answers were computed under."""

    def __init__(self) -> None:
        self.sums = defaultdict[int, _Sums](_Sums)

    def add(self, distinct: Iterable[Given]) -> None:
        for given in distinct:
            sums, tokens = self.sums[given.conditions], given.reply.tokens or 0
            sums.answers += 1
            sums.seconds += given.seconds
            sums.tokens += tokens
            sums.padding += tokens * given.padding
            sums.latencies += given.latencies

    def speed(self, numbers: Collection[int], conditions: Mapping[int, Conditions]) -> Speed:
        """Of the answers that were computed under `numbers`."""
        parts = {number: sums for number, sums in self.sums.items() if number in numbers}
        timed, seconds, tokens, padding = (
            sum(getattr(sums, name) for sums in parts.values()) for name in ("answers", "seconds", "tokens", "padding")
        )
        latencies = [latency for sums in parts.values() for latency in sums.latencies]
        percentiles = (1000 * np.percentile(latencies, (50, 95, 99))).tolist() if latencies else ()
        batched = sum(sums.answers for sums in parts.values() if sums.latencies)
        if len(parts) == 1 and (measured := conditions[min(parts)].measured):
            return msgspec.convert(measured | {"timed": timed, "seconds": seconds}, Speed)
        return Speed(
            timed=timed,
            seconds=seconds,
            questions_per_s=ratio(timed, seconds),
            tokens_per_s=ratio(tokens, seconds) if tokens else None,
            latency_ms=Latency(*percentiles),
            mean_batch_size=ratio(batched, len(latencies)),
            padding=ratio(padding, tokens + padding),
        )


def comparable(timings: Iterable[Timing], conditions: Mapping[int, Conditions], own: int) -> list[int]:
    """The conditions whose speeds make one figure: the run's own, or else the most common, and then those alike."""
    counts = defaultdict[int, int](int)
    for number, sums in (entry for timing in timings for entry in timing.sums.items() if entry[0] in conditions):
        counts[number] += sums.answers
    ranked = sorted(counts, key=lambda number: (number != own, -counts[number]))
    settings = [(conditions[number].hardware, conditions[number].batch_size) for number in ranked]
    return [number for number, setting in zip(ranked, settings, strict=True) if setting == settings[0]]
