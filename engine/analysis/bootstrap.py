"""Paired bootstrap intervals that resample whole contexts, since questions on one context are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MIN_CONTEXTS = 30
RESAMPLES = 1000
LEVEL = 0.95
_SEED = 1234
_DRAWS_AT_ONCE = 1 << 17  # they stay in the CPU's cache


@dataclass(frozen=True)
class Estimate:
    """The means of several columns. With too few contexts there is no `variance`."""

    mean: np.ndarray
    variance: np.ndarray | None
    freedom: np.ndarray  # degrees of it
    contexts: int

    def interval(self, column: int) -> tuple[float, float] | None:
        """The bootstrap's standard error times Student's t. Its bare percentiles are too narrow for few contexts."""
        from scipy.special import stdtrit

        if self.variance is None:
            return None
        reach = float(stdtrit(self.freedom[column], (1 + LEVEL) / 2) * np.sqrt(self.variance[column]))
        return float(self.mean[column]) - reach, float(self.mean[column]) + reach

    def p_value(self, column: int) -> float | None:
        """Two-sided, against a true mean of 0."""
        from scipy.special import stdtr

        if self.variance is None:
            return None
        size, error = abs(self.mean[column]), np.sqrt(self.variance[column])
        return float(2 * stdtr(self.freedom[column], -size / error)) if error else float(size == 0)


def resample(values: np.ndarray, contexts: np.ndarray) -> Estimate:
    """`values` is [questions, columns], and `contexts` names each question's. The questions' order does not matter."""
    _, owners, sizes = np.unique(contexts, return_inverse=True, return_counts=True)
    count, mean = len(sizes), values.mean(axis=0)
    freedom = np.full(len(mean), count - 1.0)
    if count < MIN_CONTEXTS:
        return Estimate(mean, None, freedom, count)
    totals = np.column_stack([sizes, *(np.bincount(owners, column) for column in (values - mean).T)])
    random, step, means = np.random.default_rng(_SEED), max(1, _DRAWS_AT_ONCE // count), []
    for done in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - done)
        drawn = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        sums = np.bincount(drawn.ravel(), minlength=rows * count).reshape(rows, count) @ totals
        means.append(sums[:, 1:] / sums[:, :1])
    return Estimate(mean, np.concatenate(means).var(axis=0, ddof=1) * count / (count - 1), freedom, count)


def macro_average(sets: Sequence[Estimate]) -> Estimate:
    """Of sets that were resampled each on its own. Its freedom is Welch and Satterthwaite's."""
    mean, contexts = np.mean([entry.mean for entry in sets], axis=0), sum(entry.contexts for entry in sets)
    variances = np.array([entry.variance for entry in sets if entry.variance is not None])
    freedoms = np.array([entry.freedom for entry in sets])
    if len(variances) < len(sets):
        return Estimate(mean, None, freedoms.sum(axis=0), contexts)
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
