"""What a run asks of whatever answers: a local model, a function, or predictions that were made elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from ..artifacts.seen import Seen
from ..data.query import Query
from ..types import Alternative


class Details(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a reader may say beside its text. Most are the fields of an `Answer`. Each is null where it does not."""

    confidence: float | None = None
    margin: float | None = None
    start: int | None = None
    end: int | None = None
    tokens: int | None = None
    windows: int | None = None
    truncated: bool | None = None
    question_cut: bool | None = None
    cut_at: int | None = None
    hit_cap: bool | None = None
    rechecked: bool | None = None
    best_answer: str | None = None
    no_answer_score: float | None = None
    passage: str | int | None = None
    alternatives: tuple[Alternative, ...] = ()
    input_tokens: int | None = None  # these two as an endpoint counts them
    output_tokens: int | None = None


class Reply(Details, frozen=True, omit_defaults=True, gc=False):
    text: str | None  # before any no-answer threshold. Null where a file of predictions has none.


class Task(NamedTuple):
    """What is known of the queries that are asked together."""

    set: str
    threshold: float | None = None  # that scoring will apply. A no-answer score near it is a close call.
    advance: Callable[[float], None] = lambda _: None  # to be told of the characters that are answered
    note: Callable[[str], None] = lambda _: None  # for the progress bar, such as the spend so far


class Answered(NamedTuple):
    """Some of the queries, in any order."""

    queries: Sequence[Query]
    replies: Sequence[Reply]
    latencies: Sequence[float] = ()  # of each batch that it took, in seconds
    padding: float = 0.0  # tokens that were sent as padding, for each real one
    doubt: float = 0.0  # how far a no-answer score may be from the exact one, unless it was a close call
    least_lengths: Sequence[int] = ()  # from which on each reply is the same at every length; 0 where it is not


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """Those under which answers were computed, and so timed. They are named as in `results.json`."""

    hardware: dict[str, Any]
    batch_size: int | None = None
    recheck_threshold: float | None = None
    setup_seconds: dict[str, float] = msgspec.field(default_factory=dict)
    peak_memory_mb: float | None = None
    measured: dict[str, Any] | None = None  # a set's speed, where the answers come from a run folder and have no costs


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What is known of an answerer before it starts."""

    name: str
    fingerprints: dict[str, str]  # a run folder is for one reader, and these say which
    former_settings: Sequence[str] = ()  # what an earlier release may have stored as that fingerprint
    identity: str | None = None  # of all that can change an answer, other than `length`. With none, nothing is stored.
    transient: bool = False  # nobody vouches for that identity, so it holds only until the command has finished
    length: int = 0  # of a model's input, in tokens
    facts: Mapping[str, Any] = field(default_factory=dict)  # further fields of results.json
    default_threshold: float | None = None  # of the no-answer score, on a set with unanswerable questions
    by_context: bool = False  # it is faster where the questions on one context come together
    memory: int = 0  # about the bytes of the host's that it needs
    seen: Seen | None = None  # the questions that it was trained on

    @property
    def label(self) -> str:
        """For the name of its run's folder."""
        return f"{self.name}-{self.facts['length']}" if self.facts.get("length") else self.name


class Answerer(ABC):
    profile: Profile

    def started(self) -> AbstractContextManager[object]:
        """Loads what `answer` needs. It is entered only once there is something to ask."""
        return nullcontext()

    @abstractmethod
    def answer(self, queries: Iterable[Query], task: Task) -> Generator[Answered, None, None]:
        """Each reply as soon as there is one. Closing the generator cancels the work ahead."""

    def conditions(self) -> Conditions | None:
        """So far, once it has started. None where its answers were made elsewhere, and so are not timed."""
        return None
