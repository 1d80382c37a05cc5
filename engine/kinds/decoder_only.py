"""Decoder-only readers: a language model continues a prompt that holds the context and then the question."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import msgspec

from ..artifacts.card import Card
from ..artifacts.folder import CAUSAL_GRAPH
from ..artifacts.probes import Probe
from ..backends.protocol import Backend, CausalBackend
from ..families.architecture import Config
from ..families.family import Family
from ..text.prompts import PromptCutter
from ..text.settings import CHAT_TOKENS, GENERATED_TOKENS, MAX_GENERATED_TOKENS, MIN_LENGTH, AnswerOptions, Settings
from ..text.template import ABSTAINING_TEMPLATE, PROMPT_TEMPLATE
from ..text.tokenizer import Tokenizer
from ..types import Batch, Window
from .generative import Generative, probe_steps
from .greedy import Generated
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

    def compute(self, backend: Backend, batch: Batch, card: Card, cap: int, tokenizer: Tokenizer) -> list[Generated]:
        rule, turn_end = tokenizer.stop_rule, tokenizer.prompts.turn_end

        def ends_turn(tokens: list[int]) -> bool:
            """For gpt-oss, what ends the user's turn also ends a thought, which the answer then follows."""
            return tokens[-1] in card.end_tokens or (tokens[-1] in turn_end and not rule.thinks(tokens[:-1]))

        def ends(tokens: list[int]) -> bool:
            return ends_turn(tokens) or rule.stops(tokens)

        outputs = []
        for steps in cast(CausalBackend, backend).complete(batch, [cap] * batch.rows, ends):
            tokens = [token for token, *_ in steps]
            written = tokens[:-1] if ends_turn(tokens) else tokens
            margin, log_probability = min(step[1] for step in steps), sum(step[2] for step in steps)
            outputs.append(Generated(written, margin, log_probability, hit_cap=not ends(tokens)))
        return outputs

    def with_draft(self, window: Window, output: Generated) -> Window:
        return msgspec.structs.replace(window, draft=output.tokens)

    def probe(self, backend: Backend, batch: Batch, probes: Sequence[Probe]) -> list[Probe]:
        forced, caps = [[token for (token,) in probe.choices] for probe in probes], list(map(probe_steps, probes))
        results = cast(CausalBackend, backend).complete(batch, caps, lambda tokens: False, forced)
        return [
            Probe(probe.ids, probe.bounds, [[step[0]] for step in steps], [list(step[1:]) for step in steps])
            for probe, steps in zip(probes, results, strict=True)
        ]
