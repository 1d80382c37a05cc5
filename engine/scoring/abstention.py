"""What a run would score at each no-answer threshold. It follows from the records, with no new run."""

import math
from typing import NamedTuple

import numpy as np

from .official import ScoringRule
from .records import Record


class Outcome(NamedTuple):
    """One scored question of a set with unanswerable ones. Many are held as the rows of an array."""

    score: float  # its no-answer score. It is infinite where no threshold would give an answer.
    answered: float  # its score with its best answer
    abstained: float  # and with none

    @classmethod
    def of(cls, record: Record) -> "Outcome":
        assert record.f1 is not None
        if record.no_answer_score is None or not record.best_answer:
            return cls(math.inf, record.f1, record.f1)
        answered, abstained = (
            record.f1
            if text == record.prediction
            else ScoringRule(record.language, True).score(text, record.answers).f1
            for text in (record.best_answer, "")
        )
        return cls(record.no_answer_score, answered, abstained)


class Curve(NamedTuple):
    """An entry for each threshold that makes a difference, from one that answers nothing upwards."""

    thresholds: np.ndarray
    score: np.ndarray
    precision: np.ndarray  # the mean score of the answers given; NaN where there is none
    coverage: np.ndarray  # the percentage of the questions that are answered

    @classmethod
    def of(cls, outcomes: np.ndarray) -> "Curve":
        scores, answered, abstained = outcomes[np.isfinite(outcomes[:, 0])].T
        thresholds, places = np.unique(scores, return_inverse=True)  # a threshold cannot part equal scores

        def running(values: np.ndarray) -> np.ndarray:
            return np.concatenate(([0], np.bincount(places, values).cumsum()))

        f1 = (outcomes[:, 2].sum() + running(answered - abstained)) / len(outcomes)
        given = running(np.ones(len(scores)))
        with np.errstate(invalid="ignore"):
            precision = running(answered) / given
        lowest = thresholds[0] - max(1, abs(thresholds[0])) if len(thresholds) else 0
        return cls(np.concatenate(([lowest], thresholds)), f1, precision, 100 * given / len(outcomes))

    def best(self) -> int:
        """The lowest threshold with the highest score."""
        return int(self.score.round(9).argmax())
