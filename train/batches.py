"""Which windows make each update. It follows from the seed alone, so any number of processes can resume it."""

import numpy as np

from ..engine.backends.protocol import Limits, round_up
from ..engine.runtime.batching import Group, group_windows

_POOL = 32  # batches whose windows are sorted together: more gives less padding, fewer a better mix
_MAX_PADDING = 0.1


def epoch_batches(lengths: np.ndarray, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Every window once, in batches of similar length, in random order."""
    random = np.random.default_rng((seed, epoch))
    order = random.permutation(len(lengths))
    pools = np.split(order, range(_POOL * batch_size, len(order), _POOL * batch_size))
    order = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [batches[i] for i in random.permutation(len(batches))]


def micro_batches(lengths: list[int], tokens: int) -> list[Group]:
    """One process's share of an update, in pieces of at most `tokens` whose gradients add up."""
    limits = Limits(1, lambda length: round_up(length, 8), lambda width: max(1, tokens // width), _MAX_PADDING)
    return list(group_windows(range(len(lengths)), lengths, limits, len(lengths)))
