"""What qaeval asks of a reader kind. No other layer tests which kind it has: it asks this object."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import msgspec

from ..artifacts.card import Card
from ..artifacts.checkpoint import Checkpoint
from ..artifacts.folder import Calibration, int8_name
from ..artifacts.probes import Probe
from ..backends.protocol import Backend
from ..families.architecture import Config
from ..families.family import Family
from ..text.settings import DEFAULT_LENGTH, MAX_GENERATED_TOKENS, AnswerOptions, Length, Settings
from ..text.tokenizer import Tokenizer
from ..text.windows import Cutter, Prepared
from ..types import MAX_MARGIN, Answer, Batch, Precision, Window
from ..utils.progress import log

if TYPE_CHECKING:
    from ..backends.pytorch.modules import ReaderModule

Graph = TypeVar("Graph", covariant=True)


class GraphWriter(Protocol[Graph]):
    """The graphs that an export target can write. A kind picks those that it needs."""

    def encoder_spans(self) -> Graph:
        """The span head on the encoder's states."""

    def decoder_spans(self) -> Graph:
        """The span head on a decoder that reads the input shifted right."""

    def encoder_states(self) -> Graph:
        """What a generating decoder attends to."""

    def decoder_step(self) -> Graph:
        """One token of each row in, and the next one out."""

    def causal_step(self) -> Graph:
        """A decoder-only model, on any tokens that follow those in its KV cache."""


class Kind(ABC):
    name: str
    output: Literal["span", "text"]  # what its training labels are
    public_template: str  # of a checkpoint that has no card
    trained_template: str  # of a reader that is trained here
    dev_tokens: int  # the cap during a training. It is part of the fingerprint of stored features.
    foreign_options: tuple[str, ...]  # the answer options that do not apply to it
    windowed: bool  # it reads a long context through several windows, and does not cut it
    cutter: Callable[[Tokenizer, Settings], Cutter]
    has_decoder: bool
    takes_chat = False  # its input goes into the tokenizer's chat template, if there is one
    shares_contexts = False  # it reads a context once for all questions that come together
    default_length: Length = DEFAULT_LENGTH
    default_threshold: float | None = None  # of the no-answer score, on a set with unanswerable questions
    reading_share = 1.0  # of its layers' weights, which each input token meets
    graph_names: tuple[str, ...]  # the encoder's first

    @abstractmethod
    def graphs(self, writer: GraphWriter[Graph]) -> Sequence[Callable[[], Graph]]:
        """What writes each of `graph_names`."""

    @abstractmethod
    def module_class(self) -> type["ReaderModule"]:
        """Calling this imports torch."""

    def decoder_tokens(self, family: Family, config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A card's decoder prefix and end tokens."""
        return (), ()

    @abstractmethod
    def default_cap(self, card: Card, chat: bool) -> int:
        """The tokens of an answer."""

    @abstractmethod
    def settings(self, options: AnswerOptions, card: Card, length: int, cap: int, chat: bool) -> Settings:
        """`options` with this kind's other defaults filled in."""

    def for_unanswerable(self, settings: Settings, options: AnswerOptions, card: Card) -> Settings:
        """The settings for data in which some questions have no answer."""
        return settings

    @abstractmethod
    def compute(self, backend: Backend, batch: Batch, card: Card, cap: int, tokenizer: Tokenizer) -> Sequence[Any]:
        """One output for each row."""

    def with_draft(self, window: Window, output: Any) -> Window:
        """For a re-check of the window that gave `output`."""
        return window

    @abstractmethod
    def answer(self, prepared: Prepared, outputs: Sequence[Any], tokenizer: Tokenizer, settings: Settings) -> Answer:
        """From the outputs of a question's windows, before any no-answer threshold."""

    @abstractmethod
    def close_calls(
        self,
        prepared: Prepared,
        outputs: Sequence[Any],
        tokenizer: Tokenizer,
        threshold: float | None,
        settings: Settings,
        calibration: Calibration,
    ) -> list[int]:
        """The windows of a question whose outputs are too close to trust in a lower precision."""

    @abstractmethod
    def doubt(self, calibration: Calibration) -> float:
        """A no-answer score within this of the threshold is a close call."""

    @abstractmethod
    def probe(self, backend: Backend, batch: Batch, probes: Sequence[Probe]) -> list[Probe]:
        """`probes`, which are the rows of `batch`, with this backend's results."""

    def probe_unaided(self, backend: Backend, probes: Sequence[Probe]) -> list[Probe]:
        """Results of what a backend does by itself, which `probe` passes by. They may end before the probes' do."""
        return []

    def longest_input(self, card: Card, cap: int | None = None) -> int:
        """With answers of at most `cap` tokens."""
        return card.max_length

    def answer_room(self, card: Card, tokens: int) -> int:
        """The most tokens that it can write after an input of that many."""
        return MAX_GENERATED_TOKENS

    def asked_length(self, options: AnswerOptions, card: Card) -> Length:
        return options.length or (card.defaults or {}).get("length") or self.default_length

    def settle(self, options: AnswerOptions, card: Card, chat: bool = False) -> Settings:
        """What `options` leave open is as the reader was exported, and else this kind's default.

        `chat` is whether the reader has a chat template, which only its tokenizer knows.
        """
        options = with_stored(options, card)
        cap = options.max_answer_tokens or self.default_cap(card, chat)
        asked, longest = self.asked_length(options, card), self.longest_input(card, cap)
        settings = self.settings(options, card, longest if asked == "full" else min(asked, longest), cap, chat)
        return msgspec.structs.replace(settings, no_answer_threshold=options.no_answer_threshold)

    def resolve(self, options: AnswerOptions, card: Card, chat: bool = False) -> Settings:
        """As `settle`, and says which options have no effect."""
        settings, asked = self.settle(options, card, chat), self.asked_length(options, card)
        if asked not in ("full", settings.length):
            log.warning("%s takes at most %d tokens, so it runs at that, not %d.", card.name, settings.length, asked)
        self.warn_of_foreign(with_stored(options, card), card)
        return settings

    @abstractmethod
    def warn_of_foreign(self, options: AnswerOptions, card: Card) -> None:
        """One command may give its options to readers of several kinds."""

    def graph_files(self, folder: Path, precision: Precision = "fp32") -> list[Path]:
        return [folder / (int8_name(name) if precision == "int8" else name) for name in self.graph_names]

    def load_module(self, checkpoint: Checkpoint, seed: int = 0) -> "ReaderModule":
        from ..backends.pytorch.weights import load_module

        return load_module(checkpoint, self.module_class(), seed)


def with_stored(options: AnswerOptions, card: Card) -> AnswerOptions:
    given, stored = options.changed(), AnswerOptions.parse(card.defaults or {}).changed()
    return dataclasses.replace(options, **{name: stored[name] for name in stored.keys() - given.keys()})


def confidence(log_probability: float) -> float:
    return math.exp(min(log_probability, 0.0))  # rounding can leave a certain answer just above 0


def make_answer(
    prepared: Prepared,
    text: str = "",
    log_probability: float = -math.inf,
    margin: float = MAX_MARGIN,
    **details: Any,
) -> Answer:
    """With nothing but `prepared`, the answer to a blank context. `details` are other fields of an `Answer`."""
    return Answer(
        text=text,
        confidence=confidence(log_probability),
        margin=margin,
        tokens=sum(len(window.ids) for window in prepared.windows),
        windows=len(prepared.windows),
        truncated=prepared.truncated,
        cut_at=prepared.cut_at,
        question_cut=prepared.question_cut,
        **details,
    )
