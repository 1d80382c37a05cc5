"""Sets what counts as a close call for one reader, from how its quantized results differ from exact ones."""

from collections.abc import Sequence

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import Calibration, Parity
from ...engine.artifacts.probes import Probe
from ...engine.kinds import kind_of
from ...engine.utils.errors import RunError, flag

_ESCAPES = 0.004  # the share of a hard set's answers that may change unnoticed
_HARD_DENSITY = 1.0  # the least share of such a set's questions that is assumed in each logit of margin near 0
_ACROSS_WINDOWS = 0.4  # rivals in other windows are that much rarer
_GENERATION_SAFETY = 2.5  # on text unlike the bundled one, a decoder's errors are up to that much larger
_WORST_ERROR = 1.0
_INT16_LEAST_THRESHOLD, _INT16_SAFETY = 0.02, 4


def int16_thresholds(parity: Parity) -> Calibration:
    """int16 is fitted to nothing. A close call is a margin within several times its worst error on the probes."""
    threshold = max(_INT16_LEAST_THRESHOLD, _INT16_SAFETY * parity.max_error)
    return Calibration(parity.inputs, parity.max_error, threshold, reach=threshold, tolerance=threshold)


def set_thresholds(card: Card, expected: Sequence[Probe], found: Sequence[Probe]) -> Calibration:
    """`found` holds int8's results on the inputs of `expected`, in their order."""
    errors, margins, worst = [], [], 0.0
    for exact, rough in zip(expected, found, strict=True):
        worst = max(worst, float(np.abs(np.subtract(exact.values, rough.values)).max()))
        ends = [n for n, choice in enumerate(exact.choices) if choice[0] in card.end_tokens]
        steps = range(ends[0] + 1 if ends else len(exact.choices))
        margins.append(min(exact.values[n][0] for n in steps))
        for n in steps:
            lead = rough.values[n][0] if rough.choices[n] == exact.choices[n] else -rough.values[n][0]
            errors.append(exact.values[n][0] - lead)
    typical = float(np.sqrt(np.square(errors).mean()))
    if typical > _WORST_ERROR:
        raise RunError(
            f"int8 moves the margins of {card.name} by {typical:.2g} logits on this CPU, where {_WORST_ERROR} is "
            f"allowed. Give {flag('precision', 'fp32')}."
        )
    # A reader with small logits has close calls more densely than any trained one.
    density = max(_HARD_DENSITY, 1.5 * 0.25 / max(float(np.quantile(margins, 0.25)), 1e-6))
    if kind_of(card).windowed:
        threshold = safe_margin(np.array(errors), density)
        # All scores of one window also move together, which its margin does not show.
        shifts = np.array([b.values[0][2] - a.values[0][2] for a, b in zip(expected, found, strict=True)])
        reach = max(threshold, safe_margin((shifts[:, None] - shifts).ravel(), _ACROSS_WINDOWS * density))
    else:
        threshold = reach = safe_margin(_GENERATION_SAFETY * np.array(errors), density)
    return Calibration(len(expected), typical, threshold, reach, tolerance=round(3 * worst + 0.01, 3))


def safe_margin(errors: np.ndarray, density: float) -> float:
    """The least threshold at which few enough answers change unnoticed, given `density` questions a logit of margin.

    One does where an error works against it, as half do, and exceeds its true margin by more than the threshold.
    """
    sizes = np.abs(errors)
    candidates = np.linspace(0, sizes.max(), 500)
    escapes = density * np.maximum(sizes - candidates[:, None], 0).mean(axis=1) / 2
    return float(candidates[np.argmax(escapes <= _ESCAPES)])
