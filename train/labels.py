"""Gold answers as token labels, on the engine's own windows."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from ..engine.artifacts.card import Card
from ..engine.data.question import Question
from ..engine.kinds import kind_of
from ..engine.scoring.official import normalise
from ..engine.text.settings import MAX_GENERATED_TOKENS
from ..engine.text.tokenizer import TokenizedContext, Tokenizer
from ..engine.text.windows import Prepared
from ..engine.types import Window
from ..engine.utils.errors import InputError

# What can be said of a question, and how the report says it.
NOTES = {
    "searched": "had no usable gold position, so their answer was looked up in the context",
    "inexact": "have a label that does not decode back to the gold text, and are trained on the nearest tokens",
    "not_found": "are left out, as no window holds their answer",
    "blank": "are left out, as their context is blank",
    "answer_cut": f"have an answer that is cut at {MAX_GENERATED_TOKENS} tokens",
    "truncated": "lose the end of their context",
    "question_cut": "are too long, and are cut",
}


class Labeller(ABC):
    def __init__(self, card: Card, tokenizer: Tokenizer) -> None:
        self._card, self._tokenizer = card, tokenizer
        self.counts = Counter[str]()

    def label(self, question: Question, prepared: Prepared) -> list[tuple[Window, list[int]]]:
        """Each window with its start and end position, or with the tokens to generate."""
        notes = {"truncated": prepared.truncated, "question_cut": prepared.question_cut, "blank": not prepared.windows}
        self.counts.update(note for note, holds in notes.items() if holds)
        return self._labelled(question, prepared) if prepared.windows else []

    @abstractmethod
    def _labelled(self, question: Question, prepared: Prepared) -> list[tuple[Window, list[int]]]: ...


class TextLabeller(Labeller):
    def _labelled(self, question: Question, prepared: Prepared) -> list[tuple[Window, list[int]]]:
        """Of several gold answers, the first that the context spells out. With none, it learns to write nothing."""
        if not self._card.end_tokens:
            raise InputError(f"{self._card.source} has no end token to learn. Set eos_token_id in its config.json.")
        if question.unanswerable:
            return [(prepared.windows[0], [self._card.end_tokens[0]])]
        in_context = [normalise(question.context[start:end]) for start, end in question.spans]
        answer = next((a for a in question.answers if normalise(a) in in_context), question.answers[0]).strip()
        # After a space, BART's tokens are the ones that the context has. A chat's turn starts with none.
        (tokens,) = self._tokenizer.ids([answer if self._tokenizer.chat else " " + answer])
        self.counts["inexact"] += self._tokenizer.decode(tokens) != answer
        self.counts["answer_cut"] += len(tokens) > MAX_GENERATED_TOKENS
        room = kind_of(self._card).answer_room(self._card, len(prepared.windows[0].ids))
        return [(prepared.windows[0], [*tokens, self._card.end_tokens[0]][:room])]


class SpanLabeller(Labeller):
    def _labelled(self, question: Question, prepared: Prepared) -> list[tuple[Window, list[int]]]:
        if question.unanswerable:
            return [(window, [self._no_answer(window)] * 2) for window in prepared.windows]
        given = list(dict.fromkeys(span for span in question.spans if _plausible(span, question)))
        places = [given] if given else _search(question.answers, [context.text for context in prepared.contexts])
        by_context = [  # the first exact one wins, and else the first
            sorted(token_spans(context, spans), key=lambda span: not span[2])
            for context, spans in zip(prepared.contexts, places, strict=True)
        ]
        labelled, used = [], []
        for window in prepared.windows:
            shift, found = window.context_start - window.offset, by_context[window.passage]
            inside = [s for s in found if window.context_start <= s[0] + shift and s[1] + shift < window.context_end]
            used += inside[:1]
            labels = [inside[0][0] + shift, inside[0][1] + shift] if inside else [self._no_answer(window)] * 2
            labelled.append((window, labels))
        if not used:
            self.counts["not_found"] += 1
            return []
        self.counts["searched"] += not given
        self.counts["inexact"] += not all(exact for *_, exact in used)
        return labelled

    def _no_answer(self, window: Window) -> int:
        if (position := self._tokenizer.null_position(window.ids)) is None:
            raise InputError("This tokenizer adds no special token, which a window with no answer needs as its label.")
        return position


def labeller_for(card: Card, tokenizer: Tokenizer) -> Labeller:
    labellers: dict[str, type[Labeller]] = {"span": SpanLabeller, "text": TextLabeller}
    return labellers[kind_of(card).output](card, tokenizer)


def token_spans(context: TokenizedContext, spans: list[tuple[int, int]]) -> Iterator[tuple[int, int, bool]]:
    """For each slice of the text: its first and last token, and whether those decode back to just that slice."""
    offsets = context.encoding.offsets if spans else []
    for start, end in spans:
        gold = context.text[start:end]
        start += len(gold) - len(gold.lstrip())
        end = start + len(gold.strip())
        first = bisect_right(offsets, start + context.lead, key=lambda offset: offset[1])
        last = bisect_left(offsets, end + context.lead, key=lambda offset: offset[0]) - 1
        if start < end and first <= last:
            yield first, last, context.characters(first, last) == (start, end)


def _plausible(span: tuple[int, int], question: Question) -> bool:
    """MRQA's spans differ from their answers in case, articles and punctuation. A shifted span differs in letters."""
    if not 0 <= span[0] < span[1] <= len(question.context):
        return False
    letters = _letters(question.context[span[0] : span[1]])
    return any(letters == _letters(answer) for answer in question.answers)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, "".join(normalise(re.sub(r"[\W_]+", " ", text)))))


def _search(answers: Sequence[str], texts: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Every place of a gold answer in each of `texts`: as whole words, then in any case, then inside words."""
    escaped = [re.escape(answer.strip()) for answer in dict.fromkeys(answers) if answer.strip()]
    for pattern in (r"(?<!\w){}(?!\w)", r"(?i)(?<!\w){}(?!\w)", "(?i){}"):
        found = [[m.span() for answer in escaped for m in re.finditer(pattern.format(answer), text)] for text in texts]
        if any(found):
            break
    return found
