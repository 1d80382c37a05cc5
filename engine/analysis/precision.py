"""Lower confidence bounds on the precision at each no-answer threshold.

A bound is Clopper and Pearson's, on the count of independent answers that those given are worth (Korn and Graubard,
1998): answers on one context tend to be right or wrong together.
"""

from dataclasses import dataclass

import numpy as np

from ..utils.distributions import beta_quantile, t_quantile

CONFIDENCE = 0.95
# Many thresholds are tried, and the widest that passes is taken, so each one's bound runs a risk of under 5%. Those
# that answer few questions differ most from each other, and so get less of it.
_RISK, _FULL_RISK_FROM = 0.04, 250  # answers
_LEAST_ANSWERS = 10  # from which a need for more questions is estimated
_MOST_GROWTH = 1000


@dataclass(frozen=True)
class PrecisionBounds:
    """An entry for each of a `Curve`'s thresholds but the first, which answers nothing. Numbers are the curve's."""

    answers: np.ndarray
    precision: np.ndarray  # from 0 to 1
    worth: np.ndarray  # in independent answers

    @classmethod
    def of(cls, outcomes: np.ndarray, contexts: np.ndarray) -> "PrecisionBounds":
        """`outcomes` are as `Curve.of` takes them, and `contexts` numbers each one's."""
        order = np.argsort(outcomes[:, 0], kind="stable")[: np.isfinite(outcomes[:, 0]).sum()]
        scores, right, owners = outcomes[order, 0], outcomes[order, 1] / 100, contexts[order]
        earlier, earlier_right = _before(np.ones(len(right)), owners), _before(right, owners)
        ends = np.flatnonzero(np.diff(scores, append=np.inf))  # a threshold cannot part equal scores
        # Over the contexts, as each answer comes in: how many there are, and the sums of n², of n·right and of right².
        steps = (
            earlier == 0,
            2 * earlier + 1,
            earlier_right + right * (earlier + 1),
            right * (2 * earlier_right + right),
        )
        count, nn, nr, rr = (np.cumsum(step)[ends] for step in steps)
        answers = ends + 1.0
        precision = np.cumsum(right)[ends] / answers
        spread = answers * precision * (1 - precision)
        effect = np.divide(rr - 2 * precision * nr + precision**2 * nn, spread, np.ones(len(ends)), where=spread > 1e-9)
        # Few errors say little of how they cluster, so the clustering of all answers sets a floor.
        company = nn / answers - 1
        likeness = 1.0 if not len(ends) or spread[-1] <= 1e-9 else (effect[-1] - 1) / max(company[-1], 1e-9)
        effect = np.maximum(np.maximum(effect, 1), 1 + company * np.clip(likeness, 0, 1))
        by_answers, by_contexts = t_quantile(np.maximum([answers - 1, count - 1], 1), 1 - _RISK)
        return cls(answers, precision, answers / effect * (by_answers / by_contexts) ** 2)

    def lower(self, growth: float = 1.0) -> np.ndarray:
        """From 0 to 100, as if there were `growth` times as many questions."""
        risk = _RISK * np.minimum(1, np.sqrt(self.answers * growth / _FULL_RISK_FROM))
        right = np.maximum(self.precision * self.worth * growth, 1e-9)
        return 100 * beta_quantile(right, self.worth * growth - right + 1, risk)

    def widest(self, floor: float, growth: float = 1.0) -> int:
        """The highest threshold that keeps that precision, or else 0."""
        return int(np.flatnonzero(self.lower(growth) >= floor).max(initial=-1)) + 1

    def surest(self) -> int:
        return int(self.lower().argmax()) + 1 if len(self.answers) else 0

    def highest(self) -> float:
        """The precision that some threshold keeps."""
        return float(self.lower().max(initial=0))

    def growth(self, floor: float) -> float | None:
        """How many times as many questions like these would show that precision. None where none would."""
        growth, enough = 1.0, self.answers >= min(_LEAST_ANSWERS, self.answers.max(initial=0))
        while not (self.lower(growth)[enough] >= floor).any():
            if (growth := growth * 1.2) > _MOST_GROWTH:
                return None
        return growth


def _before(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each value, the sum of the earlier ones of its owner."""
    order = np.argsort(owners, kind="stable")
    running = np.cumsum(values[order]) - values[order]
    sums = np.empty(len(values))
    sums[order] = running - running[np.searchsorted(owners[order], owners[order])]
    return sums
