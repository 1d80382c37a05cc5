"""A run's score as people would give it, from their labels of questions that were drawn at random.

It is prediction-powered (Angelopoulos et al., 2023): the scorer's mean on all questions, corrected by the scorer's
error on the audited ones.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist, fmean

import msgspec

from ..scoring.records import Record
from .intervals import LEVEL

_UNLABELLED = 1  # audited questions that may lack a label of this run's answer: an audit can stop in the middle of one


class Audited(msgspec.Struct, frozen=True):
    """Each figure is from 0 to 100."""

    score: float
    interval: tuple[float, float]
    labels: int
    agreement: float  # of the scorer with them


def audited(records: Iterable[Record]) -> Audited | int:
    """The macro average over their sets. Where there is none, the count of audited questions that lack a label.

    Only the labelled ones would be no random sample: they are those on which the run agrees with some other.
    """
    scores, errors, lacking = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list), 0
    for record in records:
        if record.correct is not None:
            scores[record.set].append(record.scorer_correct / 100)
            if record.audit and (record.judged_by == "label" or record.prediction is None):
                errors[record.set].append((record.correct - record.scorer_correct) / 100)
            else:
                lacking += record.audit
    if not errors or lacking > _UNLABELLED:
        return lacking
    # Each set counts equally. A set with no label takes the others' error.
    weights = [(1 / (len(errors) * len(own)), error) for own in errors.values() for error in own]
    missed, excess = (sum(weight for weight, error in weights if error == sign) for sign in (1, -1))
    size = 1 / sum(weight**2 for weight, _ in weights)
    unlabelled = 1 - min(len(errors[name]) / len(own) if name in errors else 0 for name, own in scores.items())
    # One error of each kind is added to the variance (Bonett and Price, 2012): a few labels may show none by chance.
    up, down = ((share * size + 1) / (size + 2) for share in (missed, excess))
    reach = NormalDist().inv_cdf((1 + LEVEL) / 2) * math.sqrt(unlabelled * (up + down - (up - down) ** 2) / (size + 2))
    score = fmean(map(fmean, scores.values())) + missed - excess
    low, middle, high = (100 * min(max(value, 0), 1) for value in (score - reach, score, score + reach))
    return Audited(middle, (low, high), len(weights), 100 * fmean(not error for _, error in weights))
