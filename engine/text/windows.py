"""Cuts questions and contexts into model inputs. Training and every backend use this one cutter."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Protocol

import msgspec
import numpy as np

from ..data.query import Query
from ..types import Window
from ..utils.errors import InputError, flag
from .layout import Layout
from .settings import QUESTION_TOKENS, Settings
from .template import CONTEXT, QUESTION, Template
from .tokenizer import TokenizedContext, Tokenizer

_CONTEXTS_AT_ONCE = 128


class Prepared(msgspec.Struct, frozen=True, gc=False):
    """A question that is ready for a model. A blank context gives no windows."""

    query: Query
    contexts: list[TokenizedContext]  # one, or each passage's where they are read apart
    windows: list[Window]
    question_cut: bool
    cut_at: int | None  # the character from which a generative reader lost the end of the context
    least_length: int = 0  # from which on every length gives these very windows; 0 where only this one does

    @property
    def truncated(self) -> bool:
        return self.cut_at is not None


class Cutter(Protocol):
    tokenizer: Tokenizer
    settings: Settings

    def check(self, questions: Iterable[Query]) -> None:
        """Refuse a length that leaves some question too little room."""

    def prepare(self, questions: Sequence[Query]) -> list[Prepared]: ...


class WindowCutter:
    """Reads all of a context, through windows that overlap, and each passage on its own."""

    def __init__(self, tokenizer: Tokenizer, settings: Settings) -> None:
        self.tokenizer = tokenizer.stopping(settings.stop) if settings.stop else tokenizer
        self.settings = settings
        self._layout = Layout(Template.parse(settings.template), tokenizer)
        self._overlap = settings.overlap or 0
        self._longest_question = settings.length - self._layout.fixed - self._overlap - 1

    @property
    def _question_tokens(self) -> int:
        """Where a question is cut."""
        return QUESTION_TOKENS

    def check(self, questions: Iterable[Query]) -> None:
        """Reads `questions` only if one can be too long."""
        if self._longest_question < self._question_tokens:
            stream = iter(questions)
            while group := list(islice(stream, 1024)):
                self._question_ids(group)

    def prepare(self, questions: Sequence[Query]) -> list[Prepared]:
        texts = list(map(self._texts, questions))
        coming = self._contexts(list(dict.fromkeys(chain.from_iterable(texts))))
        contexts: dict[str, TokenizedContext] = {}
        prepared = []
        for question, own, ids in zip(questions, texts, self._question_ids(questions), strict=True):
            for text in own:
                if text not in contexts:
                    contexts[text] = next(coming)
            prepared.append(self._cut(question, ids, [contexts[text] for text in own]))
        return prepared

    def _texts(self, question: Query) -> list[str]:
        return question.passage_texts or [question.context]

    def _contexts(self, texts: list[str]) -> Iterator[TokenizedContext]:
        """Many are tokenized in parts and ahead, so that the other cores work while the caller cuts windows."""
        tokenize = partial(self.tokenizer.contexts, lead=self._layout.leads[CONTEXT])
        if len(texts) <= _CONTEXTS_AT_ONCE:
            return iter(tokenize(texts))
        parts = (texts[at : at + _CONTEXTS_AT_ONCE] for at in range(0, len(texts), _CONTEXTS_AT_ONCE))
        threads = ThreadPoolExecutor(2)
        tokenized = threads.map(tokenize, parts)
        threads.shutdown(wait=False)  # they end with their work
        return chain.from_iterable(tokenized)

    def _question_ids(self, questions: Sequence[Query]) -> list[list[int]]:
        lead = self._layout.leads[QUESTION]
        tokenized = self.tokenizer.ids([lead + question.text.strip() for question in questions])
        for question, ids in zip(questions, tokenized, strict=True):
            if (count := min(len(ids), self._question_tokens)) > self._longest_question:
                length, overlap = self.settings.length, self.settings.overlap
                windows = f"windows that overlap by {overlap}. Lower {flag('overlap')}, or raise"
                raise InputError(
                    f"Question {question.id} has {count} tokens, which leaves too little of {flag('length', length)} "
                    f"for {windows if overlap else 'text. Raise'} {flag('length')} to "
                    f"{length + count - self._longest_question} or more."
                )
        return tokenized

    def _cut(self, question: Query, ids: list[int], contexts: list[TokenizedContext]) -> Prepared:
        question_cut, ids = len(ids) > self._question_tokens, ids[: self._question_tokens]
        head, tail = (np.array(side, np.int32) for side in self._layout.around(ids))
        room = self.settings.length - len(head) - len(tail)
        windows = []
        for passage, context in enumerate(contexts):
            if not len(context.ids) or not context.text.strip():
                continue
            for offset in self._offsets(len(context.ids), room):
                body = context.ids[offset : offset + room]
                bounds = len(head), len(head) + len(body), self._layout.first_segment(len(ids), len(body))
                windows.append(Window(np.concatenate((head, body, tail)), *bounds, offset, passage))
        cut_at, longest = self._cut_at(contexts[0], room) if windows else None, max(len(c.ids) for c in contexts)
        least = max(len(head) + longest + len(tail), self._length_for(len(ids), question_cut))
        return Prepared(question, contexts, windows, question_cut, cut_at, least * (least <= self.settings.length))

    def _offsets(self, tokens: int, room: int) -> range:
        return range(0, max(tokens - self._overlap, 1), room - self._overlap)

    def _cut_at(self, context: TokenizedContext, room: int) -> int | None:
        return None

    def _length_for(self, question: int, cut: bool) -> int:
        """The least length from which on a question of that many tokens stays as it is now."""
        return 0


class TruncatingCutter(WindowCutter):
    """Reads the passages joined, in one input, and cuts off what does not fit."""

    @property
    def _question_tokens(self) -> int:
        """It stands in only one input, so it may take half of that."""
        return max(QUESTION_TOKENS, self.settings.length // 2)

    def _texts(self, question: Query) -> list[str]:
        return [question.read_context]

    def _offsets(self, tokens: int, room: int) -> range:
        return range(1)

    def _cut_at(self, context: TokenizedContext, room: int) -> int | None:
        return context.start_of(room) if len(context.ids) > room else None

    def _length_for(self, question: int, cut: bool) -> int:
        return self.settings.length + 1 if cut else 2 * question * (question > QUESTION_TOKENS)
