"""The names and shapes that GPU graphs, plans and buffers agree on."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ...artifacts.folder import MemoryProfile
from ...text.settings import MAX_GENERATED_TOKENS
from ...types import Precision
from ...utils.errors import RunError
from ..protocol import Limits, round_up

DTYPES: dict[Precision, np.dtype] = {
    "fp32": np.dtype(np.float32),
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
ALIGNMENT = 8  # of widths and the cache: the fused attention kernels want it
CACHE_LENGTH = round_up(MAX_GENERATED_TOKENS + 2, ALIGNMENT)  # the answer and the decoder's prefix
BUCKETS = (128, 256, 512, 1024, 2048, 4096, 8192)
MAX_TOKENS = 1 << 15
_MAX_SQUARES = 1 << 26  # times the heads, this stays under the 2**31 elements that CUDA kernels can index
MAX_PADDING = 0.08
_DECODER_ROWS = (1, 8, 32)


def memory_names(layer: int) -> tuple[str, str]:
    return f"memory_key_{layer}", f"memory_value_{layer}"


def cache_names(layer: int) -> tuple[str, str]:
    return f"key_{layer}", f"value_{layer}"


@dataclass(frozen=True)
class Budget:
    """The most rows for each length bucket. It follows from the model and the memory, never from the data."""

    rows: dict[int, int]  # only the buckets that fit
    max_length: int

    @classmethod
    def fit(cls, profile: MemoryProfile, max_length: int, memory: int, halvings: int = 0) -> "Budget":
        """Rows are powers of two, so a little more or less free memory seldom asks for other plans."""
        rows = {}
        for bucket in [*(bucket for bucket in BUCKETS if bucket < max_length), max_length]:
            cost = profile.bytes_per_row + profile.bytes_per_token * bucket + profile.bytes_per_square * bucket**2
            fits = (memory >> halvings) // cost
            if fits > 0:
                most = min(fits, (MAX_TOKENS >> halvings) // bucket, _MAX_SQUARES // bucket**2)
                rows[bucket] = 1 << (max(1, most).bit_length() - 1)
        if not rows:
            raise RunError("The GPU has too little free memory for this reader. Free some, or give --device cpu.")
        return cls(rows, max_length)

    def width(self, length: int) -> int:
        return min(round_up(length, ALIGNMENT), self.max_length)

    def bucket(self, width: int) -> int:
        for bucket in self.rows:
            if width <= bucket:
                return bucket
        raise RunError(
            f"An input of {width} tokens does not fit the GPU's free memory. Give --length {max(self.rows)} or less, "
            "or --device cpu."
        )

    def decoder_rows(self, bucket: int) -> list[int]:
        """The few batch sizes at which the decoder runs, so that each can be captured ahead as a CUDA graph."""
        return [*(rows for rows in _DECODER_ROWS if rows < self.rows[bucket]), self.rows[bucket]]

    @property
    def limits(self) -> Limits:
        return Limits(1, self.width, lambda width: self.rows[self.bucket(width)], MAX_PADDING, tuple(self.rows))
