"""qaeval's own distributions, against SciPy's."""

import numpy as np
import pytest
from scipy import special

from qaeval.engine.utils.distributions import beta_quantile, t_quantile, t_tails

FREEDOM = np.concatenate([np.geomspace(1, 1e6, 300), [29.99, 30]])


@pytest.mark.parametrize("chance", [0.8, 0.96, 0.975, 0.999, 0.99995])
def test_the_t_quantile(chance):
    assert t_quantile(FREEDOM, chance) == pytest.approx(special.stdtrit(FREEDOM, chance), rel=1e-5)
    assert float(t_quantile(4.5, chance)) == pytest.approx(special.stdtrit(4.5, chance))


@pytest.mark.parametrize("size", [0, 0.01, 1, 1.7, 1.8, 3, 20])
def test_the_t_tails(size):
    assert t_tails(FREEDOM, size) == pytest.approx(2 * special.stdtr(FREEDOM, -size), rel=1e-6, abs=0)


def test_the_beta_quantile():
    random = np.random.default_rng(0)
    count, risk = 10 ** random.uniform(-1.5, 7, 3000), random.uniform(0.002, 0.04, 3000)
    right = np.maximum(count * random.uniform(-0.1, 1.1, 3000).clip(0, 1), 1e-9)
    expected = special.betaincinv(right, count - right + 1, risk)
    assert beta_quantile(right, count - right + 1, risk) == pytest.approx(expected, abs=1e-8)
