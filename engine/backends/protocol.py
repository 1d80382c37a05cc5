"""What the engine asks of a backend. It is about answers, not tensors, so searches and caches can stay on a GPU."""

from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import Graphs
from ..types import Batch, Precision, Spans, Tokens
from ..utils.errors import NotFiniteError, flag
from ..utils.gpus import Gpu

MAX_HALVINGS = 4  # of the batch, after running out of memory


@dataclass(frozen=True)
class Limits:
    """How a backend wants its work cut."""

    streams: int  # batches that it works on at once
    width: Callable[[int], int]  # the padded width for an input's length
    rows: Callable[[int], int]  # the most rows at a width, within its budget of tokens and attention squares
    max_padding: float | None  # the share of a batch that may be padding; None: only inputs of one width may mix
    buckets: tuple[int, ...] = ()  # the widths up to which it has kernels of their own
    widths: int = 1  # how many a batch may hold, each row being padded only to its own
    shards: int = 1  # whose windows are sorted and batched together
    queue: int = 1  # batches of one bucket that it takes in one call, and feeds in as rows finish
    shares_prefixes: bool = False  # it reads a context once for all questions that come together


class Prefill(NamedTuple):
    """A batch whose inputs have been read."""

    state: Any  # the backend's own, to be given to `decode`
    positions: np.ndarray  # where each row's first token goes
    tokens: Tokens  # each row's first token


class Backend(Protocol):
    """Each kind of reader needs one of the protocols that extend this one.

    Calls block until the answers are on the host. The engine submits them ahead to `threads`, and prepares the
    next batches meanwhile. A thread ends one generation before it begins the next.
    """

    limits: Limits
    threads: futures.Executor  # one for each stream. A backend owns them, since a CUDA graph belongs to one thread.


class SpanBackend(Backend, Protocol):
    def spans(self, batch: Batch, cap: int) -> Spans:
        """The best span of at most `cap` tokens in each window."""


class DecodingBackend(Backend, Protocol):
    """For an encoder with a decoder."""

    def prefill(self, batch: Batch) -> Prefill:
        """Read all that comes before the answer."""

    def decode(self, state: Any, tokens: np.ndarray, positions: np.ndarray) -> Tokens:
        """Feed each row one token at its own position, or `FINISHED` from its end on.

        A position is the row's next one, or an earlier one. Going back drops what the row held from there on.
        """


@runtime_checkable
class GeneratingBackend(Protocol):
    """A backend that runs the greedy loop itself, so that the host need not see every step."""

    def generate(self, batch: Batch, end_tokens: Sequence[int], caps: np.ndarray, most_rows: int = 0) -> Tokens:
        """Up to `caps[row]` tokens for each row, as `Tokens.unwritten` lays them out.

        `batch` may hold `Limits.queue` batches. `most_rows` lowers how many rows are decoded at once.
        """


Step = tuple[int, float, float]  # one row of `Tokens`
Ends = Callable[[list[int]], bool]  # whether an answer ends with the last of these tokens
Forced = Sequence[Sequence[int]] | None


@runtime_checkable
class CausalBackend(Backend, Protocol):
    """For a decoder-only model, and for any decoder that can check a draft."""

    def complete(self, batch: Batch, caps: Sequence[int], ends: Ends, forced: Forced = None) -> list[list[Step]]:
        """Each prompt's greedy steps, up to its end or its cap. A row's `forced` tokens are fed in place of its own."""


@dataclass(frozen=True)
class BackendConfig:
    """What a backend is opened with."""

    card: Card
    precision: Precision
    graph_files: Sequence[Path]  # the encoder's, and then the decoder's if there is one
    graphs: Graphs | None  # describes them; None for a backend that runs no graphs
    load_module: Callable[[], Any]  # the reader in PyTorch, for such a backend
    gpu: Gpu | None
    length: int  # of the longest input to expect
    streams: int  # batches at once, of which a GPU takes at most two
    cache: Path
    beside: Any = None  # an open backend of the same reader, whose threads and memory this one shares
    library: Path | None = None  # of the kernels, for graphs in qaeval's own operators
    seldom: bool = False  # it will get few inputs, so a quick start and little memory matter more than speed


def feed_prefix(backend: DecodingBackend, state: Any, rows: int, prefix: Sequence[int]) -> Prefill:
    """The end of an encoder-decoder's prefill: its decoder reads the tokens that stand before every answer."""
    for position, token in enumerate(prefix):
        tokens = backend.decode(state, np.full(rows, token, np.int32), np.full(rows, position))
    return Prefill(state, np.full(rows, len(prefix)), tokens)


def require_finite(*values: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in values):
        raise NotFiniteError(
            "The model gave scores that are not finite, so its answers cannot be trusted. In half precision, try "
            f"{flag('precision', 'fp32')}. In fp32, the weights are damaged."
        )


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
