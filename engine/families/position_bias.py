"""What is added to attention scores by position: a learned bias by distance, and the causal mask."""

import math

import numpy as np
from numpy.typing import DTypeLike

from .architecture import RelativePositions


def bias_table(
    relative: RelativePositions | None, learned: np.ndarray | None, causal: bool, hidden: float
) -> np.ndarray | None:
    """By key minus query: [heads or 1, 2 * reach + 1]. Further keys are like the last. Later keys get `hidden`."""
    if not (relative or causal):
        return None
    reach = relative.max_distance if relative else 1
    distances = np.arange(-reach, reach + 1)
    if relative:
        assert learned is not None
        table = learned[relative_buckets(distances, causal, relative.buckets, relative.max_distance)].T
    else:
        table = np.zeros((1, len(distances)), np.float32)
    return np.where(distances > 0, hidden, table) if causal else table


def masked(dtype: DTypeLike) -> float:
    """A score that softmax ignores, and that stays finite when two masks add up."""
    return -2e4 if np.dtype(dtype) == np.float16 else -1e9


def relative_buckets(distances: np.ndarray, causal: bool, buckets: int, max_distance: int) -> np.ndarray:
    """T5's bucket for each key-minus-query distance: exact when near, then logarithmic."""
    side = buckets if causal else buckets // 2
    near = side // 2
    gap = np.maximum(-distances, 0) if causal else np.abs(distances)
    # In fp32 and in this order, so that a distance on a bucket's edge falls where it did in training.
    growth = np.log(np.maximum(gap, near).astype(np.float32) / near) / math.log(max_distance / near) * (side - near)
    bucket = np.where(gap < near, gap, np.minimum(near + growth.astype(np.int64), side - 1))
    return bucket if causal else bucket + side * (distances > 0)
