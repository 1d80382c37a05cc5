"""The settings that shape a training. The defaults are the paper's, where it gives one."""

from typing import Literal

import msgspec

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
    lora: int | msgspec.UnsetType = msgspec.UNSET  # the rank. Unset, it stays out of fingerprints.

    def rate_at(self, update: int, updates: int) -> float:
        """The learning rate of `update`, counted from 0: a linear rise, then a linear fall. It is never 0."""
        warm_up = max(1, round(WARM_UP_SHARE * updates))
        return self.lr * min((update + 1) / warm_up, (updates - update) / (updates - warm_up + 1))
