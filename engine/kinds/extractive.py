"""Extractive readers: the answer is the best span of the context, over all of its windows."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from ..artifacts.card import Card
from ..artifacts.folder import SPAN_GRAPH, Calibration
from ..artifacts.probes import Probe
from ..backends.protocol import Backend, SpanBackend, require_finite
from ..families.architecture import Config
from ..families.family import Family
from ..text.settings import OVERLAP, SPAN_TOKENS, AnswerOptions, Settings
from ..text.template import SPAN_TEMPLATE
from ..text.tokenizer import Tokenizer
from ..text.windows import Prepared, WindowCutter
from ..types import Answer, Batch, WindowSpan
from ..utils.errors import InputError, flag
from ..utils.progress import log
from .kind import Graph, GraphWriter, Kind
from .spans import NULL_SAFETY, close_windows, span_answer

if TYPE_CHECKING:
    from ..backends.pytorch.modules import ReaderModule


class _Extractive(Kind):
    output = "span"
    public_template = trained_template = SPAN_TEMPLATE
    dev_tokens = SPAN_TOKENS
    foreign_options = ("restore_text", "stop")
    windowed = True
    cutter = WindowCutter
    default_threshold = 0.0
    graph_names = (SPAN_GRAPH,)

    def default_cap(self, card: Card, chat: bool) -> int:
        return SPAN_TOKENS

    def warn_of_foreign(self, options: AnswerOptions, card: Card) -> None:
        if options.restore_text:
            log.warning(f"%s is extractive, so {flag('restore-text')} has nothing to restore.", card.name)
        if options.stop:
            log.warning(f"%s is extractive, so {flag('stop')} does not apply to it.", card.name)

    def settings(self, options: AnswerOptions, card: Card, length: int, cap: int, chat: bool) -> Settings:
        overlap = OVERLAP if options.overlap is None else options.overlap
        if overlap >= length:
            raise InputError(
                f"Windows of {length} tokens cannot overlap by {overlap}. Raise {flag('length')} or lower "
                f"{flag('overlap')}."
            )
        template, top_k = options.template or card.template, None if options.top_k == 1 else options.top_k
        return Settings(length, cap, template, overlap, options.span_score or "logit", top_k=top_k)

    def compute(self, backend: Backend, batch: Batch, card: Card, cap: int, tokenizer: Tokenizer) -> list[WindowSpan]:
        spans = cast(SpanBackend, backend).spans(batch, cap)
        require_finite(spans.score, spans.margin, spans.log_probability)
        return spans.rows()

    def answer(
        self, prepared: Prepared, outputs: Sequence[WindowSpan], tokenizer: Tokenizer, settings: Settings
    ) -> Answer:
        return span_answer(prepared, outputs, tokenizer, settings)

    def close_calls(
        self,
        prepared: Prepared,
        outputs: Sequence[WindowSpan],
        tokenizer: Tokenizer,
        threshold: float | None,
        settings: Settings,
        calibration: Calibration,
    ) -> list[int]:
        return close_windows(prepared, outputs, tokenizer, settings, threshold, calibration)

    def doubt(self, calibration: Calibration) -> float:
        return NULL_SAFETY * calibration.reach

    def probe(self, backend: Backend, batch: Batch, probes: Sequence[Probe]) -> list[Probe]:
        rows = cast(SpanBackend, backend).spans(batch, SPAN_TOKENS).rows()
        return [
            Probe(probe.ids, probe.bounds, [[start, end]], [[margin, log_probability, score]])
            for probe, (start, end, score, margin, log_probability, _) in zip(probes, rows, strict=True)
        ]


class EncoderExtractive(_Extractive):
    """The span head sits on an encoder. A family's decoder is left out."""

    name = "e_ext"
    has_decoder = False

    def graphs(self, writer: GraphWriter[Graph]) -> Sequence[Callable[[], Graph]]:
        return [writer.encoder_spans]

    def module_class(self) -> type["ReaderModule"]:
        from ..backends.pytorch.modules import EncoderSpanModule

        return EncoderSpanModule


class DecoderExtractive(_Extractive):
    """The decoder reads the input shifted right, in one pass, and the span head sits on its states."""

    name = "ed_ext"
    has_decoder = True

    def graphs(self, writer: GraphWriter[Graph]) -> Sequence[Callable[[], Graph]]:
        return [writer.decoder_spans]

    def module_class(self) -> type["ReaderModule"]:
        from ..backends.pytorch.modules import DecoderSpanModule

        return DecoderSpanModule

    def decoder_tokens(self, family: Family, config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return family.decoder_prefix(config)[:1], ()
