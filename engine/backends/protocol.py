"""What the engine asks of a backend. It is about answers, not tensors, so logits and caches can stay on a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..text.windows import Window
from ..utils.errors import RunError

FINISHED = -1  # in place of a token: this row needs no more steps
MAX_MARGIN = 1e4  # the margin of a choice that has no rival
MAX_HALVINGS = 4  # of the batch, after running out of memory

LENGTH, CONTEXT_START, CONTEXT_END, FIRST_SEGMENT = range(4)  # columns of `Batch.bounds`


class NotFiniteError(RunError):
    """A score, a loss or a gradient is NaN or infinite."""


class OutOfMemoryError(RunError):
    """A batch did not fit. A smaller one may."""


@dataclass(frozen=True)
class Batch:
    """Windows padded to one width. Masks and segment ids come from `bounds`, never from token values."""

    ids: np.ndarray  # [rows, width] int32
    bounds: np.ndarray  # [rows, 4] int32

    @classmethod
    def of(cls, windows: Sequence[Window], width: int, pad_token: int) -> "Batch":
        ids = np.full((len(windows), width), pad_token, np.int32)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window.ids)] = window.ids
        bounds = [(len(w.ids), w.context_start, w.context_end, w.first_segment) for w in windows]
        return cls(ids, np.array(bounds, np.int32))

    @property
    def rows(self) -> int:
        return len(self.ids)

    @property
    def width(self) -> int:
        return self.ids.shape[1]

    def unpadded(self) -> list["Batch"]:
        """Each row as a batch of its own."""
        lengths = self.bounds[:, LENGTH].tolist()
        return [Batch(self.ids[i : i + 1, :length], self.bounds[i : i + 1]) for i, length in enumerate(lengths)]


class Spans(NamedTuple):
    """Each window's best span, one array entry a row."""

    start: np.ndarray  # token positions in the window, inclusive at both ends
    end: np.ndarray
    score: np.ndarray  # start logit plus end logit
    margin: np.ndarray  # over the second best span
    log_probability: np.ndarray  # start times end, each a softmax over the context's tokens

    @classmethod
    def unpack(cls, indices: np.ndarray, values: np.ndarray) -> "Spans":
        return cls(*indices.T, *values.T)


class Tokens(NamedTuple):
    """The next token of each row that is not finished."""

    token: np.ndarray
    margin: np.ndarray  # over the second best token
    log_probability: np.ndarray


class Recheck(NamedTuple):
    """Close calls, which `Calibration` defines, are worked out again by `backend` in the same thread."""

    backend: "Backend"
    threshold: float
    reach: float


@dataclass(frozen=True)
class Limits:
    """How a backend wants its work cut."""

    streams: int  # batches that it works on at once
    width: Callable[[int], int]  # the padded width for an input's length
    rows: Callable[[int], int]  # the most rows at a width, within its budget of tokens and attention squares
    max_padding: float | None  # the share of a batch that may be padding; None: only inputs of one width may mix
    buckets: tuple[int, ...] = ()  # the widths up to which it has kernels of their own
    widths: int = 1  # how many a batch may hold, each row being padded only to its own
    recheck: Recheck | None = None  # of a backend that trades exactness for speed


class Backend(Protocol):
    """An extractive reader needs `spans`, and a generative one `begin` and `step`.

    Calls block until the answers are on the host. The engine submits them ahead to `threads`, and prepares the
    next batches meanwhile. A thread ends one generation before it begins the next.
    """

    limits: Limits
    threads: Executor  # one for each stream. They are the backend's, since a CUDA graph belongs to one thread.

    def spans(self, batch: Batch, cap: int) -> Spans:
        """The best span of at most `cap` tokens in each window."""

    def begin(self, batch: Batch) -> Any:
        """Encode the batch, and give the opaque state of its generation."""

    def step(self, state: Any, tokens: np.ndarray) -> Tokens:
        """Feed each row one token, or `FINISHED` from its end on."""


def require_finite(*values: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in values):
        raise NotFiniteError(
            "The model gave scores that are not finite, so its answers cannot be trusted. In half precision, try "
            "--precision fp32. In fp32, the weights are damaged."
        )


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
