"""The rule of a race: who answers on, and when one reader is surely within the margin of the best.

The questions of each set are drawn at random, in blocks, so a paired difference estimates that on all of the data. A
reader is chosen once its lead over every other has a lower bound of at least minus the margin. A wrong choice then
needs a wrong bound against the best reader, and the risk of that is split over the rounds and the other readers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..utils.distributions import t_quantile

RISK = 0.05
WHOLE_BELOW = 500  # questions. So few are all answered.
FIRST_ROUND = 64
_LEAST_BLOCKS = 4  # of a set, in the first round
_GROWTH = 1.5
_UNSEEN_WINS = 3  # with one, two readers that differ on 1% of the questions got 6% of wrong picks
_FASTER, _FASTER_SECONDS = 1.25, 2e-4  # a smaller gain a question may be the clock's noise


@dataclass(frozen=True)
class Draw:
    """One set's questions in the order of the race."""

    places: np.ndarray  # of each among the set's
    ends: np.ndarray  # of each block

    @classmethod
    def of(cls, queries: np.ndarray, contexts: np.ndarray, block: int) -> "Draw":
        """A block is up to that many questions on one context. The order follows from the hashes given, and so neither
        from the file's order nor from its other questions.
        """
        order = np.lexsort((queries, contexts))
        within = np.arange(len(order)) - np.searchsorted(contexts[order], contexts[order])
        numbers = np.cumsum(within % block == 0) - 1
        firsts = queries[order][within % block == 0]
        repeats = np.arange(len(firsts)) - np.maximum.accumulate(
            np.arange(len(firsts)) * (firsts != np.roll(firsts, 1))
        )
        ranks = _mixed(firsts + repeats.astype(np.uint64))  # a repeated question is drawn as often as any other
        shuffled = np.lexsort((numbers, ranks[numbers]))
        return cls(order[shuffled], np.flatnonzero(np.diff(numbers[shuffled], append=-1)) + 1)


def _mixed(values: np.ndarray) -> np.ndarray:
    """Multiplying by an odd number and folding the high bits down loses nothing, and parts equal neighbours."""
    for _ in range(3):
        values = (values ^ (values >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return values


def rounds_of(draws: Sequence[Draw], first: int | None = FIRST_ROUND) -> list[list[int]]:
    """How many questions of each set have been answered after each round. With no `first`, there is only one."""
    sizes, rounds = [len(draw.places) for draw in draws], list[list[int]]()
    if first is None or sum(sizes) < WHOLE_BELOW:
        return [sizes]
    wanted = first / len(draws)
    while not rounds or rounds[-1] != sizes:
        blocks = (max(int(np.searchsorted(draw.ends, wanted)), _LEAST_BLOCKS - 1) for draw in draws)
        counts = [int(draw.ends[min(last, len(draw.ends) - 1)]) for draw, last in zip(draws, blocks, strict=True)]
        rounds += [counts] * (not rounds or counts != rounds[-1])
        wanted *= _GROWTH
    return rounds


class Race:
    """Tell it of each `due` reader's scores through `add`, and call `settle`, until it has a `choice`."""

    def __init__(self, draws: Sequence[Draw], rounds: list[list[int]], readers: int, margin: float) -> None:
        self._draws, self.rounds, self._margin = draws, rounds, margin
        self._scores = [np.zeros((len(draw.places), readers)) for draw in draws]
        self._risk = RISK / max(readers - 1, 1) / max(len(rounds) - 1, 1)  # the last round is exact
        self._seconds = np.full(readers, math.nan)  # that a question takes
        self.done = np.zeros(readers, int)  # the rounds that each reader has answered
        self.running = np.ones(readers, bool)
        self.bounds = np.where(np.eye(readers), math.inf, -math.inf)  # of the row's lead over the column: the best yet
        self.round = 1
        self.choice: int | None = None

    @property
    def due(self) -> list[int]:
        return np.flatnonzero(self.running & (self.done < self.round)).tolist()

    def next_places(self, reader: int) -> list[np.ndarray]:
        """In each set, those of the questions that it has yet to answer in this round."""
        return [draw.places[start:stop] for draw, start, stop in zip(self._draws, *self._span(reader), strict=True)]

    def add(self, reader: int, scores: Sequence[Sequence[float]], seconds: float | None) -> None:
        for held, given, start, stop in zip(self._scores, scores, *self._span(reader), strict=True):
            held[start:stop, reader] = given
        self.done[reader], self._seconds[reader] = self.round, math.nan if seconds is None else seconds

    def means(self, rounds: int) -> np.ndarray:
        """Each reader's macro average on the questions of that many rounds, if it has answered them."""
        return np.mean(
            [held[:n].mean(axis=0) for held, n in zip(self._scores, self.rounds[rounds - 1], strict=True)], 0
        )

    def settle(self) -> None:
        means, running = self.means(self.round), np.flatnonzero(self.running)
        pairs = np.ix_(running, running)
        self.bounds[pairs] = np.maximum(self.bounds[pairs], self._lower_bounds(means[running], running))
        within = self.bounds >= -self._margin - 1e-9
        faster = self._seconds[:, None] < np.minimum(self._seconds / _FASTER, self._seconds - _FASTER_SECONDS)
        leader, sure = running[means[running].argmax()], within.all(axis=1) & self.running
        # A faster reader stays until it is sure to be within the margin, or sure to be behind.
        out = np.where(faster[:, leader], ~sure & (self.bounds[leader] > 0), within[leader] & ~sure)
        out[leader] = False
        self.running = (self.running & ~out) | ~within[leader]  # who lost to an earlier leader may have to come back
        last = self.round == len(self.rounds)
        rivals = sure if last and not self.due else self.running
        if ready := [reader for reader in np.flatnonzero(sure).tolist() if not faster[rivals, reader].any()]:
            self.choice = max(ready, key=lambda reader: (round(means[reader], 9), -self._seconds[reader]))
        elif not last:
            self.round += 1

    def _span(self, reader: int) -> tuple[list[int], list[int]]:
        done = self.done[reader]
        return self.rounds[done - 1] if done else [0] * len(self._draws), self.rounds[self.round - 1]

    def _lower_bounds(self, means: np.ndarray, readers: np.ndarray) -> np.ndarray:
        variances, unseen_win = [], 0.0
        for draw, held, count in zip(self._draws, self._scores, self.rounds[self.round - 1], strict=True):
            if (blocks := int(np.searchsorted(draw.ends, count)) + 1) == len(draw.ends):
                continue
            scores, left = held[:count, readers], 1 - blocks / len(draw.ends)
            sums = np.add.reduceat(scores - scores.mean(axis=0), [0, *draw.ends[: blocks - 1]])
            products = sums.T @ sums * (left * blocks / (blocks - 1) / count**2)
            variances.append((np.diag(products)[:, None] + np.diag(products) - 2 * products, blocks - 1))
            # Two readers may differ on so few questions that none has come up yet, so some blocks count as won.
            unseen_win = max(unseen_win, left * (100 * np.diff(draw.ends, prepend=0).max() / count) ** 2)
        leads = means[:, None] - means
        if not variances:
            return leads
        variance = np.maximum(sum(each for each, _ in variances), 0) + _UNSEEN_WINS * unseen_win
        spread = sum(each**2 / freedom for each, freedom in variances)  # Welch and Satterthwaite's degrees of freedom
        freedom = np.minimum(variance**2 / np.maximum(spread, 1e-12), sum(freedom for _, freedom in variances))
        return leads - t_quantile(freedom, 1 - self._risk) * np.sqrt(variance) / len(self._draws)
