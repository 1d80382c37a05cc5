"""Generative readers: an encoder reads the question and context, and a decoder writes the answer."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from ..artifacts.card import Card
from ..artifacts.folder import DECODER_GRAPH, ENCODER_GRAPH, Calibration
from ..artifacts.presets import ANSWER_TOKENS, is_paper_reader
from ..artifacts.probes import Probe
from ..backends.protocol import Backend, CausalBackend, DecodingBackend, Ends, GeneratingBackend
from ..families.architecture import Config
from ..families.family import Family
from ..text.restore import restore_text
from ..text.settings import GENERATED_TOKENS, MAX_GENERATED_TOKENS, AnswerOptions, Settings
from ..text.template import PUBLIC_TEMPLATE, TRAINED_TEMPLATE
from ..text.tokenizer import Tokenizer
from ..text.windows import Cutter, Prepared, TruncatingCutter
from ..types import FINISHED, Answer, Batch, Window
from ..utils.errors import InputError, flag
from ..utils.progress import log
from .greedy import Generated, complete, generate
from .kind import Graph, GraphWriter, Kind, make_answer

if TYPE_CHECKING:
    from ..backends.pytorch.modules import ReaderModule


def probe_steps(probe: Probe) -> int:
    """Rows end at different steps."""
    return 6 - len(probe.ids) % 3


class Generative(Kind):
    name = "ed_gen"
    output = "text"
    public_template = PUBLIC_TEMPLATE
    trained_template = TRAINED_TEMPLATE
    dev_tokens = ANSWER_TOKENS
    default_length = "full"
    foreign_options = ("overlap", "span_score", "top_k")
    windowed = False
    cutter: Callable[[Tokenizer, Settings], Cutter] = TruncatingCutter
    has_decoder = True
    reading_share = 0.5
    graph_names: tuple[str, ...] = (ENCODER_GRAPH, DECODER_GRAPH)

    def graphs(self, writer: GraphWriter[Graph]) -> Sequence[Callable[[], Graph]]:
        return [writer.encoder_states, writer.decoder_step]

    def module_class(self) -> type["ReaderModule"]:
        from ..backends.pytorch.modules import GenerativeModule

        return GenerativeModule

    def decoder_tokens(self, family: Family, config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return family.decoder_prefix(config), family.end_tokens(config)

    def default_cap(self, card: Card, chat: bool) -> int:
        return ANSWER_TOKENS if is_paper_reader(card) else GENERATED_TOKENS

    def largest_cap(self, card: Card) -> int:
        return MAX_GENERATED_TOKENS

    def warn_of_foreign(self, options: AnswerOptions, card: Card) -> None:
        if options.overlap is not None or options.span_score is not None:
            log.warning(
                f"%s is generative, so {flag('overlap')} and {flag('span-score')} do not apply to it.", card.name
            )
        if options.top_k is not None:
            log.warning(f"%s is generative and writes one answer, so {flag('top-k')} does not apply to it.", card.name)

    def settings(self, options: AnswerOptions, card: Card, length: int, cap: int, chat: bool) -> Settings:
        if cap > (most := self.largest_cap(card)):
            raise InputError(f"{flag('max-answer-tokens', cap)}: {card.name} generates at most {most:,} tokens.")
        template, stop = options.template or card.template, options.stop or None
        return Settings(
            length, cap, template, None, None, options.restore_text, stop=stop, whole_reply=chat and self.takes_chat
        )

    def ends_turn(self, card: Card, tokenizer: Tokenizer) -> Ends:
        """Whether the last token ends the answer, and is no part of it."""
        return lambda tokens: tokens[-1] in card.end_tokens

    def compute(self, backend: Backend, batch: Batch, card: Card, cap: int, tokenizer: Tokenizer) -> list[Generated]:
        rule = tokenizer.stop_rule
        if isinstance(backend, CausalBackend):
            return complete(backend, batch, self.ends_turn(card, tokenizer), cap, rule.stops)
        return generate(cast(DecodingBackend, backend), batch, card.end_tokens, cap, rule.stops if rule.texts else None)

    def with_draft(self, window: Window, output: Generated) -> Window:
        return msgspec.structs.replace(window, draft=output.tokens)

    def answer(
        self, prepared: Prepared, outputs: Sequence[Generated], tokenizer: Tokenizer, settings: Settings
    ) -> Answer:
        (output,) = outputs
        text = tokenizer.stop_rule.answer(output.tokens)
        if settings.restore_text:
            most = len("".join(settings.stop or ()).encode())  # of the last tokens, which may spell a stop text
            heads = (output.tokens[: len(output.tokens) - cut] for cut in range(most + 1))
            if (own := next((head for head in heads if tokenizer.decode(head) == text), None)) is not None:
                text = restore_text(own, prepared.contexts[0].text, tokenizer)
        details = {"hit_cap": output.hit_cap, "best_answer": text, "no_answer_score": -output.log_probability}
        return make_answer(prepared, text, output.log_probability, output.margin, **details)

    def close_calls(
        self,
        prepared: Prepared,
        outputs: Sequence[Generated],
        tokenizer: Tokenizer,
        threshold: float | None,
        settings: Settings,
        calibration: Calibration,
    ) -> list[int]:
        (output,) = outputs
        gap = math.inf if threshold is None else abs(-output.log_probability - threshold)
        return [0] if min(output.margin, gap) < calibration.threshold else []

    def doubt(self, calibration: Calibration) -> float:
        return calibration.threshold

    def probe(self, backend: Backend, batch: Batch, probes: Sequence[Probe]) -> list[Probe]:
        """The tokens that a probe already holds are fed back, so that both forms take the same path."""
        if isinstance(backend, CausalBackend):
            forced = [[token for (token,) in probe.choices] for probe in probes]
            written = backend.complete(batch, list(map(probe_steps, probes)), lambda tokens: False, forced)
            return [
                Probe(probe.ids, probe.bounds, [[step[0]] for step in steps], [list(step[1:]) for step in steps])
                for probe, steps in zip(probes, written, strict=True)
            ]
        results = [Probe(probe.ids, probe.bounds) for probe in probes]
        backend = cast(DecodingBackend, backend)
        state, positions, step = backend.prefill(batch)
        tokens = np.zeros(batch.rows, np.int32)
        for done in itertools.count(1):
            live = np.flatnonzero(tokens != FINISHED)
            for row, token, *values in zip(live, *(column.tolist() for column in step), strict=True):
                probe, result = probes[row], results[row]
                result.choices.append([token])
                result.values.append(values)
                tokens[row] = FINISHED if done == probe_steps(probe) else (probe.choices or result.choices)[done - 1][0]
            if (tokens == FINISHED).all():
                break
            step = backend.decode(state, tokens.copy(), positions + done - 1)
        return results

    def probe_unaided(self, backend: Backend, probes: Sequence[Probe]) -> list[Probe]:
        """Three probes generate in two rows. The first ends at once, so the second moves and the third comes late."""
        if not isinstance(backend, GeneratingBackend):
            return []
        shortest = sorted(probes, key=lambda probe: len(probe.ids))[:3]
        first, *others = sorted(shortest, key=lambda probe: len(probe.choices))
        chosen = [first, *reversed(others)]
        caps = np.array([1, *(len(probe.choices) for probe in chosen[1:])])
        batch = Batch.of([Window(np.array(probe.ids), *probe.bounds) for probe in chosen])
        written, results = backend.generate(batch, (), caps, most_rows=2), []
        for row, probe in enumerate(chosen):
            results.append(Probe(probe.ids, probe.bounds))
            steps = zip(*(column[: caps[row], row].tolist() for column in written), probe.choices, strict=False)
            for token, margin, log_probability, expected in steps:
                results[-1].choices.append([token])
                results[-1].values.append([margin, log_probability])
                if [token] != expected:
                    break  # later steps have read other tokens
        return results
