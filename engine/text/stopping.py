"""Where a generated answer ends, and which text its tokens stand for."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from .replies import marks_thoughts, read_reply


class StopRule:
    """With `whole_reply`, thoughts are left out, and a stop text counts only outside them."""

    def __init__(
        self, decode: Callable[[list[int]], str], control: Mapping[int, str], texts: Sequence[str], whole_reply: bool
    ) -> None:
        """`decode` must spell control tokens out."""
        self._decode, self.texts, self._whole_reply = decode, texts, whole_reply
        self._hidden = {token for token, text in control.items() if not (whole_reply and marks_thoughts(text))}
        self._stop_tokens = {token for token, text in control.items() if text in texts}
        self._may_stop = cache(self._can_complete_a_text)

    def _can_complete_a_text(self, token: int) -> bool:
        own = self._decode([token, token])  # a decoder may drop the space before the first
        return "\ufffd" in own or any(text[-1] in own for text in self.texts)

    def _read(self, tokens: Sequence[int]) -> tuple[str, bool]:
        text = self._decode([token for token in tokens if token not in self._hidden and token not in self._stop_tokens])
        answer, thinking = read_reply(text) if self._whole_reply else (text, False)
        return answer.lstrip(), thinking

    def answer(self, tokens: Sequence[int]) -> str:
        text = self._read(tokens)[0]
        return text[: min((text.find(stop) for stop in self.texts if stop in text), default=None)].rstrip()

    def stops(self, tokens: Sequence[int]) -> bool:
        """Whether the last token completes a stop text. Few can, so the reply is seldom decoded."""
        if tokens[-1] in self._stop_tokens:
            return True
        if not (self.texts and self._may_stop(tokens[-1])):
            return False
        text = self._read(tokens)[0]
        return any(stop in text for stop in self.texts)

    def thinks(self, tokens: Sequence[int]) -> bool:
        return self._read(tokens)[1]
