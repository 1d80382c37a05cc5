"""A decoder-only model's inputs. Each prompt is tokenized whole, so its ids are the tokenizer's own."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.query import Query
from ..types import Window
from ..utils.errors import InputError, flag
from .settings import Settings
from .template import CONTEXT, QUESTION, SEPARATOR, Template
from .tokenizer import TokenizedContext, Tokenizer
from .turns import opening
from .windows import Prepared

# Each question has its context cut at another place. Sharing up to a multiple of this, most still share it all.
_CUT_ROUNDING = 32


class PromptCutter:
    def __init__(self, tokenizer: Tokenizer, settings: Settings) -> None:
        self._encoder, self.settings = tokenizer.prompts_after(opening(settings.system, settings.examples)), settings
        stop = [*(settings.stop or ()), *["\n"] * (not settings.whole_reply)]
        self.tokenizer = tokenizer.stopping(stop, settings.whole_reply)
        if SEPARATOR in settings.template:
            raise InputError(f"A decoder-only reader reads one text. Leave {SEPARATOR} out of {flag('template')}.")
        self._template = Template.parse(settings.template)
        self._before_question = "".join(self._template.segments[0]).partition(QUESTION)[0]
        self._fixed = len(self._encode([""], [""])[0][0])

    def _encode(self, questions: Sequence[str], contexts: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = zip(questions, contexts, strict=True)
        return self._encoder.encode([self._template.fill(text.strip(), context)[0] for text, context in pairs])

    def check(self, questions: Iterable[Query]) -> None:
        """Refuse a length that leaves some question no room for its context."""
        for question in questions:
            may_not_fit = self._fixed + len(question.text.encode()) >= self.settings.length  # a token is a byte or more
            if may_not_fit and len(self._encode([question.text], [""])[0][0]) >= self.settings.length:
                raise self._no_room(question)

    def prepare(self, questions: Sequence[Query]) -> list[Prepared]:
        texts = list(dict.fromkeys(question.read_context for question in questions))
        tokenized = dict(zip(texts, self.tokenizer.contexts(texts, ""), strict=True))
        contexts = [tokenized[question.read_context] for question in questions]
        kept = [min(len(context.ids), self.settings.length) for context in contexts]
        encoded = self._encode([question.text for question in questions], list(map(_first_tokens, contexts, kept)))
        return list(map(self._cut, questions, contexts, kept, encoded))

    def _cut(
        self, question: Query, context: TokenizedContext, kept: int, encoded: tuple[np.ndarray, np.ndarray]
    ) -> Prepared:
        if not context.text.strip():
            return Prepared(question, [context], [], False, None)
        ids, ends = encoded
        while len(ids) > self.settings.length:
            if (kept := kept - (len(ids) - self.settings.length)) < 1:
                raise self._no_room(question)
            ((ids, ends),) = self._encode([question.text], [_first_tokens(context, kept)])
        head, slot, rest = self._before_question.partition(CONTEXT)
        shared_text = head + _first_tokens(context, kept) * bool(slot) + rest
        # Space before a slot may join the slot's first token.
        start, end = np.searchsorted(ends, [len(head.rstrip()), len(shared_text.rstrip())], "right").tolist()
        cut_at = context.start_of(kept) if kept < len(context.ids) else None
        least = max(len(ids), len(context.ids)) * (cut_at is None)
        if cut_at is not None:
            end -= (end - start) % _CUT_ROUNDING
        return Prepared(question, [context], [Window(ids, start, end, len(ids))], False, cut_at, least)

    def _no_room(self, question: Query) -> InputError:
        count = len(self._encode([question.text], [""])[0][0])
        return InputError(
            f"Question {question.id} and its prompt have {count:,} tokens, which leaves nothing of "
            f"{flag('length', self.settings.length)} for the context. A question is never cut, so raise "
            f"{flag('length')} or shorten it."
        )


def _first_tokens(context: TokenizedContext, count: int) -> str:
    return context.text if count == len(context.ids) else context.text[: context.start_of(count)]
