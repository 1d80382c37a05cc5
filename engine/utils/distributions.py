"""Student's t and the beta distribution, on arrays. SciPy would be over a quarter of the small install."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_SERIES_FROM = 30  # degrees of freedom, from which four terms give a t quantile to five digits
_TOLERANCE = 1e-10
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def t_tails(freedom: ArrayLike, size: ArrayLike) -> np.ndarray:
    """The chance that Student's t is further from 0 than `size`."""
    return np.exp(_Beta(np.divide(freedom, 2), 0.5).log_chance(-np.log1p(np.square(size) / freedom))[0])


def t_quantile(freedom: ArrayLike, chance: float) -> np.ndarray:
    """For a `chance` above one half."""
    z, freedom = NormalDist().inv_cdf(chance), np.asarray(freedom, float)
    terms = (  # Abramowitz and Stegun, 26.7.5
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (z**3 + z) / 4,
        z,
    )
    quantile = np.array(np.polyval(terms, 1 / freedom))
    if (few := freedom < _SERIES_FROM).any():
        beta = _Beta(freedom[few] / 2, 0.5)

        def step(log_t: np.ndarray) -> np.ndarray:
            ratio = np.exp(2 * log_t) / freedom[few]
            value, slope = beta.log_chance(-np.log1p(ratio))
            return (value - math.log(2 - 2 * chance)) / (slope * -2 * ratio / (1 + ratio))

        quantile[few] = np.exp(_newton(step, np.log(quantile[few])))
    return quantile


def beta_quantile(a: np.ndarray, b: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """For a small `chance`, and a `b` of 1 or more."""
    beta, mean = _Beta(a, b), a / (a + b)

    def step(log_x: np.ndarray) -> np.ndarray:
        value, slope = beta.log_chance(log_x)
        return (value - np.log(chance)) / slope

    return np.exp(_newton(step, np.log(np.maximum(mean - 2 * np.sqrt(mean * (1 - mean) / (a + b + 1)), mean / 2))))


def _newton(step: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Both log chances are concave in the log of their argument, so it converges from any start."""
    while (np.abs(change := step(point)) > 1e-6 * np.maximum(1, np.abs(point))).any():
        point = point - change
    return point - change


class _Beta:
    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        self.a, self.b = np.asarray(a, float), np.asarray(b, float)
        self._log_area = _log_gamma(self.a) + _log_gamma(self.b) - _log_gamma(self.a + self.b)

    def log_chance(self, log_x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That of a value under x, and its slope in log x."""
        a, b, x, rest = self.a, self.b, np.exp(log_x), -np.expm1(log_x)
        low = x < (a + 1) / (a + b + 2)  # the fraction converges there, and the other side is its mirror image
        first, second = np.where(low, a, b), np.where(low, b, a)
        with np.errstate(divide="ignore", invalid="ignore"):
            front = a * log_x + b * np.log(rest) - self._log_area
            side = front + np.log(_fraction(first, second, np.where(low, x, rest)) / first)
            value = np.where(low, side, np.log1p(-np.exp(side)))
            return value, np.exp(front - value) / rest


def _fraction(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The incomplete beta function's continued fraction (DLMF, 8.17.22), by Lentz's method."""
    value = below = 1 / (1 - (a + b) * x / (a + 1))
    above, m = np.ones_like(x), 0
    while not m or (np.abs(above * below - 1) > _TOLERANCE).any():
        m += 1
        for term in (m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1)):
            term = term * x / (a + 2 * m)
            below, above = 1 / (1 + term * below), 1 + term / above
            value = value * above * below
    return value
