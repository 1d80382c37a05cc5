"""Input templates, such as `question: {question} [SEP] context: {context}`."""

import re
from dataclasses import dataclass

from ..utils.errors import InputError, flag

QUESTION, CONTEXT, SEPARATOR = "{question}", "{context}", "[SEP]"

SPAN_TEMPLATE = "{question} [SEP] {context}"
TRAINED_TEMPLATE = "question: {question} [SEP] context: {context}"  # the paper's
PUBLIC_TEMPLATE = "question: {question} context: {context}"  # what public T5 checkpoints learned
PROMPT_TEMPLATE = (
    "Extract the answer to the question from the text. Reply with the shortest exact phrase from the text.\n\n"
    "Text: {context}\n\nQuestion: {question}\nShort answer:"
)
ABSTAINING_TEMPLATE = PROMPT_TEMPLATE.replace(
    "\n\n", ' If the text does not answer the question, reply "unanswerable".\n\n', 1
)


@dataclass(frozen=True)
class Template:
    """One text, or two that [SEP] puts in the tokenizer's own layout for a pair."""

    text: str
    segments: tuple[tuple[str, ...], ...]  # each a run of literal texts and slots

    @classmethod
    def parse(cls, text: str) -> "Template":
        if text.count(QUESTION) != 1 or text.count(CONTEXT) != 1 or text.count(SEPARATOR) > 1:
            raise InputError(
                f"{flag('template', repr(text))} needs {QUESTION} and {CONTEXT} once each, and {SEPARATOR} at most "
                f"once, as in 'question: {QUESTION} context: {CONTEXT}'."
            )
        parts = (re.split(r"(\{question\}|\{context\})", part.strip(" ")) for part in text.split(SEPARATOR))
        return cls(text, tuple(tuple(filter(None, pieces)) for pieces in parts))

    def fill(self, question: str, context: str) -> list[str]:
        """The whole strings that a tokenizer would be given."""
        slots = {QUESTION: question, CONTEXT: context}
        return ["".join(slots.get(piece, piece) for piece in segment) for segment in self.segments]
