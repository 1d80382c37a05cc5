"""The values that pass between the layers: model inputs, batches, a backend's choices, and answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from .utils.errors import InputError

FloatPrecision = Literal["fp32", "fp16", "bf16"]
Precision = Literal[FloatPrecision, "int16", "int8"]
Target = Literal["cpu", "cuda", "tensorrt"]

FINISHED = -1  # in place of a token: this row needs no more steps
MAX_MARGIN = 1e4  # the margin of a choice that has no rival
LENGTH, CONTEXT_START, CONTEXT_END, FIRST_SEGMENT = range(4)  # columns of `Batch.bounds`


class Arithmetic(NamedTuple):
    """What sets one precision apart."""

    devices: tuple[str, ...]
    # The error allowed in a probe's score, margin or log probability, in logits. A wrong mask or weight moves them by
    # whole units. The half-precision values follow from the types' 11 and 8 bits, on logits of up to about 30.
    tolerance: float  # int8 has none of its own, and takes its reader's
    settled_by: tuple[Precision, ...] = ()  # those that check its close calls again, in turn


PRECISIONS: dict[Precision, Arithmetic] = {
    "fp32": Arithmetic(("cpu", "cuda"), 2e-3),
    "fp16": Arithmetic(("cuda",), 0.3),
    "bf16": Arithmetic(("cuda",), 1.5),
    "int16": Arithmetic(("cpu",), 0.25, ("fp32",)),
    "int8": Arithmetic(("cpu",), 0.0, ("int16", "fp32")),
}


def quantized(precision: Precision | None) -> bool:
    return precision is not None and bool(PRECISIONS[precision].settled_by)


class Window(msgspec.Struct, frozen=True, gc=False):
    """One model input. `ids[context_start:context_end]` are the context's tokens from `offset` on.

    In a decoder-only model's prompt, the tokens before `context_start` are the same for all questions, and those
    before `context_end` for all questions on one context.
    """

    ids: np.ndarray
    context_start: int
    context_end: int
    first_segment: int  # tokens with segment id 0
    offset: int = 0
    passage: int = 0  # which of its question's contexts it reads
    draft: Sequence[int] = ()  # a likely answer, which a decoder may check in one step


@dataclass(frozen=True)
class Batch:
    """Windows end to end, with no padding. Masks and segment ids come from `bounds`, never from token values."""

    ids: np.ndarray  # [tokens] int32
    bounds: np.ndarray  # [rows, 4] int32
    min_width: int = 0  # a backend that pads goes at least this far
    drafts: Sequence[Sequence[int]] = ()  # of each row, or of none

    @classmethod
    def of(cls, windows: Sequence[Window], min_width: int = 0) -> "Batch":
        bounds = [(len(w.ids), w.context_start, w.context_end, w.first_segment) for w in windows]
        ids = np.concatenate([w.ids for w in windows], dtype=np.int32)
        return cls(ids, np.array(bounds, np.int32), min_width, [w.draft for w in windows])

    @property
    def rows(self) -> int:
        return len(self.bounds)

    @property
    def lengths(self) -> np.ndarray:
        return self.bounds[:, LENGTH]

    @property
    def offsets(self) -> np.ndarray:
        """Row `n` is `ids[offsets[n] : offsets[n + 1]]`."""
        return np.concatenate(([0], np.cumsum(self.lengths)))

    @property
    def width(self) -> int:
        """The least width that the rows can be padded to."""
        return max(int(self.lengths.max()), self.min_width)

    def padded(self, width: int, pad_token: int) -> np.ndarray:
        """The ids as [rows, width]."""
        ids = np.full((self.rows, width), pad_token, np.int32)
        ids[np.arange(width) < self.lengths[:, None]] = self.ids
        return ids

    def part(self, start: int, stop: int, min_width: int = 0) -> "Batch":
        """The rows from `start` up to `stop`."""
        offsets = self.offsets
        return Batch(self.ids[offsets[start] : offsets[stop]], self.bounds[start:stop], min_width)

    def split(self) -> list["Batch"]:
        """Each row as a batch of its own."""
        ends = pairwise(self.offsets.tolist())
        return [Batch(self.ids[start:stop], self.bounds[row : row + 1]) for row, (start, stop) in enumerate(ends)]


WindowSpan = tuple[int, int, float, float, float, np.ndarray | None]  # one row of `Spans`


class Spans(NamedTuple):
    """Each window's best span, one array entry a row, and the logits that it was found in."""

    start: np.ndarray  # token positions in the window, inclusive at both ends
    end: np.ndarray
    score: np.ndarray  # start logit plus end logit
    margin: np.ndarray  # over the second best span
    log_probability: np.ndarray  # start times end, each a softmax over the context's tokens
    logits: Sequence[np.ndarray] | np.ndarray | None = None  # [tokens, 2] for each row. Older GPU graphs give none.

    @classmethod
    def unpack(
        cls, indices: np.ndarray, values: np.ndarray, logits: Sequence[np.ndarray] | np.ndarray | None = None
    ) -> "Spans":
        (start, end), (score, margin, log_probability) = indices.T, values.T
        return cls(start, end, score, margin, log_probability, logits)

    def rows(self) -> list[WindowSpan]:
        logits = [None] * len(self.start) if self.logits is None else self.logits
        return list(zip(*(column.tolist() for column in self[:5]), logits, strict=True))


class Tokens(NamedTuple):
    """The next token of each row that is not finished."""

    token: np.ndarray
    margin: np.ndarray  # over the second best token
    log_probability: np.ndarray

    @classmethod
    def unwritten(cls, steps: int, rows: int) -> "Tokens":
        """Whole generations, as arrays [steps, rows]. An end token is held as `FINISHED`, with its scores."""
        shape = steps, rows
        return cls(np.full(shape, FINISHED, np.int32), np.full(shape, MAX_MARGIN), np.zeros(shape))


class Alternative(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A span that ranks below the answer. Its place is given as the answer's is."""

    text: str
    score: float  # what spans are ranked by
    confidence: float
    start: int | None
    end: int | None
    passage: str | int | None


class Answer(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A reader's answer to one question."""

    text: str  # empty where the reader abstains
    confidence: float  # its probability, from 0 to 1
    margin: float  # its lead over the next best answer, in logits
    start: int | None = None  # an extractive reader's answer is context[start:end], or that of its passage's text
    end: int | None = None  # null for a generated answer, as `start` is
    tokens: int  # in all of the question's model inputs, without padding
    windows: int  # the model inputs that its context took
    truncated: bool  # the end of the context was not read
    question_cut: bool  # the end of the question was not read
    cut_at: int | None = None  # the characters of a truncated context that were read
    hit_cap: bool = False  # the answer has as many tokens as are allowed
    rechecked: bool = False  # it was a close call, so a higher precision decided
    best_answer: str = ""  # what it would say if it had to answer. The confidence and the margin are this one's.
    no_answer_score: float | None = None  # it abstains where this is above the threshold
    passage: str | int | None = None  # the id or index of the passage that holds the answer
    alternatives: tuple[Alternative, ...] = ()  # with `top_k`, the next best spans

    def at(self, threshold: float | None) -> "Answer":
        """Empty where its no-answer score is above `threshold`."""
        if threshold is not None and abstains(self.text, self.no_answer_score, threshold):
            return msgspec.structs.replace(self, **ABSTENTION)
        return self


ABSTENTION = {"text": "", "start": None, "end": None, "passage": None}


def abstains(text: str | None, no_answer_score: float | None, threshold: float) -> bool:
    if text and no_answer_score is None:
        raise InputError(
            "This reader gives no no-answer score, so it cannot abstain: its tokenizer adds no special token, or its "
            "GPU graphs are too old. Export it again, or use another reader."
        )
    return no_answer_score is not None and no_answer_score > threshold
