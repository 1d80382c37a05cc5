"""The names and shapes that GPU graphs, plans and buffers agree on."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ...artifacts.folder import MemoryProfile
from ...families.architecture import Architecture, Attention, Stack
from ...text.settings import MAX_GENERATED_TOKENS
from ...types import Precision
from ...utils.errors import RunError, flag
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
MAX_ELEMENTS = 2**31 - 1  # that CUDA kernels can index
_MAX_SQUARES = 1 << 26  # times the heads, this stays within those
MAX_PADDING = 0.06
_DECODER_ROWS = (1, 8, 32, 128)
_SLOT_ALIGNMENT = 128  # so that each row of the decoder's memory starts on 256 bytes, as TensorRT requires
SHARDS_TOGETHER = 12  # enough windows that those of one length fill a batch
_QUEUED_BATCHES = 16  # the decoder's rows empty once in a queue, at its end


def memory_names(layer: int) -> tuple[str, str]:
    return f"memory_key_{layer}", f"memory_value_{layer}"


def cache_names(layer: int) -> tuple[str, str]:
    return f"key_{layer}", f"value_{layer}"


def tensorrt_fuses(attention: Attention) -> bool:
    """Whether it has a kernel for a decoder-only model's attention in half precision."""
    return not attention.score_cap and attention.head_size in range(16, 257, 8) and attention.heads > 1


@dataclass(frozen=True)
class Budget:
    """The sizes of batches. They follow from the model and the memory, never from the data."""

    rows: dict[int, int]  # the most in each length bucket that fits, which is also how many are decoded at once
    max_length: int
    tokens: int = MAX_TOKENS  # in one pass of the encoder

    @classmethod
    def fit(cls, profile: MemoryProfile, max_length: int, memory: int, halvings: int = 0) -> "Budget":
        """Rows are powers of two, so a little more or less free memory seldom asks for other plans."""
        rows, tokens = {}, MAX_TOKENS >> halvings
        for bucket in [*(bucket for bucket in BUCKETS if bucket < max_length), max_length]:
            cost = profile.bytes_per_row + profile.bytes_per_token * bucket + profile.bytes_per_square * bucket**2
            fits = (memory >> halvings) // cost
            if fits > 0:
                # A bucket's shortest inputs are half its width, so twice the rows fill a batch of those.
                most = min(fits, 2 * tokens // bucket, _MAX_SQUARES // bucket**2)
                rows[bucket] = 1 << (max(1, most).bit_length() - 1)
        if not rows:
            raise RunError(
                f"The GPU has too little free memory for this reader. Free some, or give {flag('device', 'cpu')}."
            )
        return cls(rows, max_length, tokens)

    @property
    def buckets(self) -> list[int]:
        return list(self.rows)

    @property
    def longest(self) -> int:
        return max(self.rows)

    def width(self, length: int) -> int:
        return min(round_up(length, ALIGNMENT), self.max_length)

    def bucket(self, width: int) -> int:
        for bucket in self.rows:
            if width <= bucket:
                return bucket
        raise RunError(
            f"An input of {width} tokens does not fit the GPU's free memory. Give {flag('length', max(self.rows))} or "
            f"less, or {flag('device', 'cpu')}."
        )

    def least_width(self, bucket: int) -> int:
        return max((lower + 1 for lower in self.rows if lower < bucket), default=ALIGNMENT)

    def batch_rows(self, width: int) -> int:
        return max(1, min(self.rows[self.bucket(width)], self.tokens // width))

    def decoder_rows(self, bucket: int) -> list[int]:
        """The few batch sizes at which the decoder runs, so that each can be captured ahead as a CUDA graph."""
        return [*(rows for rows in _DECODER_ROWS if rows < self.rows[bucket]), self.rows[bucket]]

    def limits(self, streams: int = 1, generates: bool = False) -> Limits:
        queue = _QUEUED_BATCHES if generates else 1
        return Limits(
            streams, self.width, self.batch_rows, MAX_PADDING, tuple(self.rows), shards=SHARDS_TOGETHER, queue=queue
        )


def memory_slots(bucket: int) -> int:
    """The positions that the decoder holds of each input."""
    return round_up(bucket, _SLOT_ALIGNMENT)


def estimate_memory(model: Architecture, feed: int, cached: Stack | None, item: int, joined: bool) -> MemoryProfile:
    """Upper estimates, with attention unfused, as a runtime may choose it.

    `feed` is the feed-forward width, `cached` the stack that generates, and `item` the bytes of one value.
    """
    decoder = cached or Stack(0, Attention(0, 0, 0, 0), {})
    cache = 2 * decoder.layers * decoder.attention.kv_heads * decoder.attention.head_size * item
    heads = model.encoder.attention.heads
    biases = 12 * heads if model.disentangled_positions else 2 * (heads if model.relative_positions else 1)
    return MemoryProfile(
        layers=decoder.layers,
        heads=decoder.attention.kv_heads,
        head_size=decoder.attention.head_size,
        bytes_per_row=CACHE_LENGTH * cache + (1 << 20) * bool(cache),
        bytes_per_token=4 * (8 * model.hidden + 3 * feed) + cache,
        bytes_per_square=(item + 4) * heads + item * biases + 24,
        joined_heads=joined,
    )
