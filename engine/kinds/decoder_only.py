"""Decoder-only readers: a language model continues a prompt that holds the context and then the question."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from ..artifacts.card import Card
from ..artifacts.folder import CAUSAL_GRAPH
from ..backends.protocol import Ends
from ..families.architecture import Config
from ..families.family import Family
from ..text.prompts import PromptCutter
from ..text.settings import CHAT_TOKENS, GENERATED_TOKENS, MAX_GENERATED_TOKENS, MIN_LENGTH, AnswerOptions, Settings
from ..text.template import ABSTAINING_TEMPLATE, PROMPT_TEMPLATE
from ..text.tokenizer import Tokenizer
from .generative import Generative
from .kind import Graph, GraphWriter, with_stored

if TYPE_CHECKING:
    from ..backends.pytorch.modules import ReaderModule


class DecoderOnly(Generative):
    name = "d_gen"
    public_template = trained_template = PROMPT_TEMPLATE
    dev_tokens = 32
    cutter = PromptCutter
    has_decoder = False
    takes_chat = shares_contexts = True
    reading_share = 1.0
    graph_names = (CAUSAL_GRAPH,)

    def graphs(self, writer: GraphWriter[Graph]) -> Sequence[Callable[[], Graph]]:
        return [writer.causal_step]

    def module_class(self) -> type["ReaderModule"]:
        from ..backends.pytorch.modules import CausalModule

        return CausalModule

    def decoder_tokens(self, family: Family, config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (), family.end_tokens(config)

    def default_cap(self, card: Card, chat: bool) -> int:
        return CHAT_TOKENS if chat else GENERATED_TOKENS

    def largest_cap(self, card: Card) -> int:
        return card.max_length - MIN_LENGTH

    def for_unanswerable(self, settings: Settings, options: AnswerOptions, card: Card) -> Settings:
        if with_stored(options, card).template or card.training or card.template != PROMPT_TEMPLATE:
            return settings
        return msgspec.structs.replace(settings, template=ABSTAINING_TEMPLATE)

    def longest_input(self, card: Card, cap: int | None = None) -> int:
        """The answer takes positions too."""
        return card.max_length - (cap or self.dev_tokens)

    def answer_room(self, card: Card, tokens: int) -> int:
        return min(card.max_length - tokens, MAX_GENERATED_TOKENS)

    def ends_turn(self, card: Card, tokenizer: Tokenizer) -> Ends:
        """For gpt-oss, what ends the user's turn also ends a thought, which the answer then follows."""
        thinks, turn_end = tokenizer.stop_rule.thinks, tokenizer.prompts.turn_end
        return lambda tokens: tokens[-1] in card.end_tokens or (tokens[-1] in turn_end and not thinks(tokens[:-1]))
