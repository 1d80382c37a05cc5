"""A template as token ids, so that a context is tokenized once and joined to each of its questions."""

from itertools import groupby

from ..utils.errors import InputError, flag
from .template import CONTEXT, QUESTION, Template
from .tokenizer import Tokenizer

_PROBE = ("Which river runs through Paris?", "Paris lies on the Seine, which is 777 km long.")


class Layout:
    """Where the question, the context and the fixed tokens go in a model input."""

    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        # A space before a slot belongs to the slot's first word: byte-level BPE has it inside that token.
        self.leads = {QUESTION: "", CONTEXT: ""}
        self._pieces: list[list[int] | str] = []
        self._second: int | None = None  # the first piece that the tokenizer gives segment id 1
        whole = tokenizer.whole(template.fill(*_PROBE))
        segments = iter(template.segments)
        segment_ids = whole.type_ids if tokenizer.segments else [0] * len(whole.ids)
        tokens = zip(whole.special_tokens_mask, segment_ids, whole.ids, strict=True)
        for (special, segment_id), run in groupby(tokens, key=lambda token: token[:2]):
            if segment_id and self._second is None:
                self._second = len(self._pieces)
            if special:
                self._pieces.append([token for *_, token in run])
            else:
                self._add(next(segments, ()), tokenizer)
        question, context = tokenizer.ids([self.leads[QUESTION] + _PROBE[0], self.leads[CONTEXT] + _PROBE[1]])
        head, tail = self.around(question) if CONTEXT in self._pieces else ([], [])
        if head + context + tail != whole.ids:
            raise InputError(
                f"{flag('template', repr(template.text))} gives other tokens in pieces than as a whole. Put one space "
                f"on each side of {QUESTION} and {CONTEXT}."
            )
        self.fixed = len(head) + len(tail) - len(question)

    def _add(self, segment: tuple[str, ...], tokenizer: Tokenizer) -> None:
        for piece, following in zip(segment, (*segment[1:], ""), strict=False):
            if piece in self.leads:
                self._pieces.append(piece)
                continue
            if following and piece.endswith(" "):
                piece, self.leads[following] = piece[:-1], " "
            self._pieces.append(tokenizer.ids([piece])[0])

    def around(self, question: list[int]) -> tuple[list[int], list[int]]:
        """The tokens before and after the context."""
        head: list[int] = []
        tail: list[int] = []
        side = head
        for piece in self._pieces:
            if piece == CONTEXT:
                side = tail
            else:
                side += question if isinstance(piece, str) else piece
        return head, tail

    def first_segment(self, question: int, context: int) -> int:
        """How many tokens have segment id 0, given the token counts of the question and the context."""
        sizes = {QUESTION: question, CONTEXT: context}
        return sum(sizes[piece] if isinstance(piece, str) else len(piece) for piece in self._pieces[: self._second])
