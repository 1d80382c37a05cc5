"""What is added to attention scores by position: a learned bias by distance, and the masks."""

import math

import numpy as np
from numpy.typing import DTypeLike

from .architecture import DisentangledPositions, RelativePositions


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


def window_table(window: int, hidden: float) -> np.ndarray:
    """As `bias_table` gives it. Keys further than `window` get `hidden`."""
    return np.pad(np.zeros((1, 2 * window + 1), np.float32), ((0, 0), (1, 1)), constant_values=hidden)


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


def distance_rows(positions: DisentangledPositions) -> np.ndarray:
    """DeBERTa's row of the distance embeddings, by key minus query: [2 * (positions - 1) + 1]."""
    ahead = np.arange(positions.positions - 1, -positions.positions, -1)  # the query, of the key
    if positions.buckets:
        near = positions.buckets // 2
        gap = np.maximum(np.abs(ahead), near).astype(np.float32)
        growth = np.log(gap / near) / np.log(np.float32((positions.max_distance - 1) / near)) * (near - 1)
        ahead = np.where(np.abs(ahead) <= near, ahead, np.sign(ahead) * (near + np.ceil(growth).astype(np.int64)))
    side = positions.buckets or positions.max_distance
    return np.clip(ahead + side, 0, 2 * side - 1)
