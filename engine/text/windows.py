"""Cuts questions and contexts into model inputs. Training and every backend use this one cutter."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

import msgspec
import numpy as np

from ..data.question import Question
from ..types import Window
from ..utils.errors import InputError
from .layout import Layout
from .settings import Settings
from .template import CONTEXT, QUESTION, Template
from .tokenizer import TokenizedContext, Tokenizer

_CONTEXTS_AT_ONCE = 128


class Prepared(msgspec.Struct, frozen=True, gc=False):
    """A question that is ready for a model. A blank context gives no windows."""

    question: Question
    contexts: list[TokenizedContext]  # one, or each passage's where they are read apart
    windows: list[Window]
    question_cut: bool
    cut_at: int | None  # the character from which a generative reader lost the end of the context

    @property
    def truncated(self) -> bool:
        return self.cut_at is not None


class WindowCutter:
    def __init__(self, tokenizer: Tokenizer, settings: Settings) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        self._layout = Layout(Template.parse(settings.template), tokenizer)
        self._longest_question = settings.length - self._layout.fixed - (settings.overlap or 0) - 1

    def check(self, questions: Iterable[Question]) -> None:
        """Refuse a length that leaves some question too little room. Reads `questions` only if that can happen."""
        if self._longest_question < self.settings.question_tokens:
            stream = iter(questions)
            while group := list(islice(stream, 1024)):
                self._question_ids(group)

    def prepare(self, questions: Sequence[Question]) -> list[Prepared]:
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

    def _texts(self, question: Question) -> list[str]:
        """A reader with windows takes each passage on its own, and any other takes them joined."""
        apart = question.passages and self.settings.overlap is not None
        return question.passage_texts if apart else [question.read_context]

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

    def question_length(self, text: str) -> int:
        """In tokens, before any cut."""
        return len(self.tokenizer.ids([self._layout.leads[QUESTION] + text.strip()])[0])

    def _question_ids(self, questions: Sequence[Question]) -> list[list[int]]:
        lead = self._layout.leads[QUESTION]
        tokenized = self.tokenizer.ids([lead + question.text.strip() for question in questions])
        for question, ids in zip(questions, tokenized, strict=True):
            if (count := min(len(ids), self.settings.question_tokens)) > self._longest_question:
                length, overlap = self.settings.length, self.settings.overlap
                raise InputError(
                    f"Question {question.id} has {count} tokens, which leaves too little of --length {length} for "
                    + (f"windows that overlap by {overlap}. Lower --overlap, or raise" if overlap else "text. Raise")
                    + f" --length to {length + count - self._longest_question} or more."
                )
        return tokenized

    def _cut(self, question: Question, ids: list[int], contexts: list[TokenizedContext]) -> Prepared:
        question_cut, ids = len(ids) > self.settings.question_tokens, ids[: self.settings.question_tokens]
        head, tail = (np.array(side, np.int32) for side in self._layout.around(ids))
        room, overlap = self.settings.length - len(head) - len(tail), self.settings.overlap
        windows = []
        for passage, context in enumerate(contexts):
            if not len(context.ids) or not context.text.strip():
                continue
            for offset in range(1) if overlap is None else range(0, max(len(context.ids) - overlap, 1), room - overlap):
                body = context.ids[offset : offset + room]
                bounds = len(head), len(head) + len(body), self._layout.first_segment(len(ids), len(body))
                windows.append(Window(np.concatenate((head, body, tail)), *bounds, offset, passage))
        truncated = bool(windows) and overlap is None and len(contexts[0].ids) > room
        return Prepared(question, contexts, windows, question_cut, contexts[0].start_of(room) if truncated else None)
