"""Whether a person would call an answer right, by rules alone."""

from .verdicts import Verdict, judge_by_rules

__all__ = ["Verdict", "judge_by_rules"]
