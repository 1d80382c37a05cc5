"""Puts back the characters that a generated answer lost because the tokenizer cannot represent them."""

import re
from collections.abc import Sequence

from .tokenizer import Tokenizer

_CHARACTER = re.compile(r".[\u0300-\u036f]*", re.DOTALL)  # with its combining accents
_LOST = "\0"
_LOST_WORDS = re.compile(r"\0+(?: +\0+)*")
_WORD_EDGE = 2  # lost letters that a word may begin or end with, where the model gave no sign of them


def restore_text(tokens: Sequence[int], context: str, text: Tokenizer) -> str:
    """The context's own spelling of the answer that `tokens` decode to, where the two differ only by such loss.

    An answer that stands in the context as it is, as whole words, is kept, unless the model wrote an unknown token.
    """
    answer, characters = text.decode(tokens), _CHARACTER.findall(context)
    forms = {c: " " if c.isspace() else text.as_written(c) or _LOST for c in set(characters)}
    changed = {c for c, form in forms.items() if form != c and not c.isspace()}
    if not changed:
        return answer
    seen = "".join(forms[c] for c in characters)  # the context as the model can write it
    owners = [number for number, c in enumerate(characters) for _ in forms[c]]

    def own(start: int, end: int) -> list[str]:
        return characters[owners[start] : owners[end - 1] + 1]

    unknown = [token == text.unknown for token in tokens if token == text.unknown or text.decode([token])]
    if not answer:
        choices = {"".join(own(*match.span())) for match in _LOST_WORDS.finditer(seen)}
        return choices.pop() if any(unknown) and len(choices) == 1 else answer

    def widened(edge: int, step: int, signalled: bool, letter: bool) -> int:
        """The last position of the answer in the direction `step`, with the lost characters that belong to it."""
        at = edge
        while signalled and seen[at + step : at + step + 1] == " ":
            at += step
        outside = at
        while 0 <= at + step < len(seen) and seen[at + step] == _LOST:
            if not signalled and not (letter and characters[owners[at + step]][0].isalpha()):
                break
            at += step
        return at if at != outside and (signalled or abs(at - edge) <= _WORD_EDGE) else edge

    restored = []
    for match in re.finditer(r"[\0 ]*".join(map(re.escape, "".join(answer.split()))), seen):
        start = widened(match.start(), -1, any(unknown[:1]), answer[0].isalpha())
        end = widened(match.end() - 1, 1, any(unknown[-1:]), answer[-1].isalpha()) + 1
        if any(0 < at < len(seen) and all(c[0].isalnum() for c in own(at - 1, at + 1)) for at in (start, end)):
            continue  # part of a longer word
        if changed.intersection(own(start, end)):
            restored.append("".join(own(start, end)))
        elif not any(unknown):
            return answer
    return restored[0] if restored else answer
