"""Intervals of paired differences. Their unit is the context, since questions on one context are not independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..utils.distributions import t_quantile, t_tails

LEVEL = 0.95
_POWER = 0.8
_BOOTSTRAP_CONTEXTS = 30  # with fewer, its intervals are too narrow
_RESAMPLES = 1000
_SEED = 1234
_DRAWS_AT_ONCE = 1 << 17  # they stay in the CPU's cache
_LARGEST = 100.0  # of a difference of two scores


@dataclass(frozen=True)
class Estimate:
    """The means of several columns. One context alone gives no interval."""

    mean: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray  # degrees of it
    contexts: int

    def interval(self, column: int) -> tuple[float, float] | None:
        """The standard error times Student's t."""
        if self.contexts < 2:
            return None
        mean = float(self.mean[column])
        reach = float(t_quantile(self.freedom[column], (1 + LEVEL) / 2) * np.sqrt(self.variance[column]))
        return max(mean - reach, -_LARGEST), min(mean + reach, _LARGEST)

    def p_value(self, column: int) -> float | None:
        """Two-sided, against a true mean of 0."""
        if self.contexts < 2:
            return None
        size, error = abs(self.mean[column]), np.sqrt(self.variance[column])
        return float(t_tails(self.freedom[column], size / error)) if error else float(size == 0)

    def more_contexts(self, column: int, tests: int = 1) -> int | None:
        """About how many more like these would show a true difference of this size, four times in five.

        `tests` is how many are tested together. It is None where there is no difference, or only one context.
        """
        size, error, growth = abs(self.mean[column]), np.sqrt(self.variance[column]), 1.0
        if self.contexts < 2 or size < 1e-6:
            return None
        chances = [1 - (1 - LEVEL) / 2 / tests, _POWER]
        while size * math.sqrt(growth) < error * sum(t_quantile(self.freedom[column] * growth, p) for p in chances):
            growth *= 1.05
        return int(float(f"{max(1, math.ceil(self.contexts * (growth - 1))):.2g}"))


def estimate_means(values: np.ndarray, contexts: np.ndarray) -> Estimate:
    """`values` is [questions, columns], and `contexts` names each question's. The questions' order does not matter."""
    _, owners, sizes = np.unique(contexts, return_inverse=True, return_counts=True)
    count, mean = len(sizes), values.mean(axis=0)
    if count == 1:  # towards an average of sets, its questions count as independent
        variance, freedom = (values.var(axis=0) + _LARGEST**2 / len(values)) / len(values), max(len(values) - 1.0, 1)
    else:
        residuals = np.column_stack([np.bincount(owners, column) for column in (values - mean).T])
        variance, freedom = (_bootstrap if count >= _BOOTSTRAP_CONTEXTS else _cluster_robust)(sizes, residuals)
        variance += 2 * (_LARGEST / len(values)) ** 2  # a won and a lost question, so that few differences are not sure
    return Estimate(mean, variance, np.full(len(mean), freedom, float), count)


def _bootstrap(sizes: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean's variance and its degrees of freedom, from each context's count of questions and sum of residuals."""
    count, totals = len(sizes), np.column_stack([sizes, residuals])
    random, step, means = np.random.default_rng(_SEED), max(1, _DRAWS_AT_ONCE // count), []
    for done in range(0, _RESAMPLES, step):
        rows = min(step, _RESAMPLES - done)
        drawn = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        sums = np.bincount(drawn.ravel(), minlength=rows * count).reshape(rows, count) @ totals
        means.append(sums[:, 1:] / sums[:, :1])
    return np.concatenate(means).var(axis=0, ddof=1) * count / (count - 1), count - 1.0


def _cluster_robust(sizes: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """The same by CR2 (Bell and McCaffrey, 2002), with the freedom that is left if a context's questions all agree."""
    shares = sizes / sizes.sum()
    variance = (residuals**2 / (1 - shares[:, None])).sum(axis=0) / sizes.sum() ** 2
    loadings = (np.eye(len(sizes)) - shares[:, None]) * shares / np.sqrt(1 - shares[:, None])
    covariance = loadings @ loadings.T
    return variance, float(np.trace(covariance) ** 2 / (covariance**2).sum())


def macro_average(sets: Sequence[Estimate]) -> Estimate:
    """Of sets that were estimated each on its own. Its freedom is Welch and Satterthwaite's."""
    mean, contexts = np.mean([entry.mean for entry in sets], axis=0), sum(entry.contexts for entry in sets)
    variances = np.array([entry.variance for entry in sets])
    freedoms = np.array([entry.freedom for entry in sets])
    total, spread = variances.sum(axis=0), (variances**2 / freedoms).sum(axis=0)
    freedom = np.divide(total**2, spread, out=freedoms.sum(axis=0), where=spread > 0)
    return Estimate(mean, total / len(sets) ** 2, freedom, contexts)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted for being tested together (Holm, 1979). A missing one takes no part."""
    ranked = sorted((p, number) for number, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, number) in enumerate(ranked):
        adjusted[number] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return adjusted
