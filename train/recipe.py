"""The settings that shape a training. The defaults are the paper's, where it gives one."""

import math
from typing import Literal

import msgspec

from ..engine.utils.errors import InputError

Keep = Literal["best", "last"]

LENGTH = 512

# Left open by the paper:
WARM_UP_SHARE = 0.1
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0


class Recipe(msgspec.Struct, frozen=True):
    epochs: int
    lr: float
    batch_size: int  # model inputs in one update, over all processes
    seed: int
    keep: Keep

    def __post_init__(self) -> None:
        for option, value in (("--epochs", self.epochs), ("--batch-size", self.batch_size), ("--lr", self.lr)):
            if not 0 < value < math.inf:
                raise InputError(f"{option} {value} trains nothing. Give a number above 0.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed {self.seed} is out of range. Give a number from 0 to {2**32 - 1}.")
        if self.keep not in ("best", "last"):
            raise InputError(f"--keep {self.keep} is unknown. Give best or last.")

    def rate_at(self, update: int, updates: int) -> float:
        """The learning rate of `update`, counted from 0: a linear rise, then a linear fall. It is never 0."""
        warm_up = max(1, round(WARM_UP_SHARE * updates))
        return self.lr * min((update + 1) / warm_up, (updates - update) / (updates - warm_up + 1))
