"""A reader's tokenizer, set so that text stays text: nothing in it becomes a control token."""

import copy
import json
import re
import unicodedata
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tokenizers
from tokenizers import AddedToken, Encoding

from ..artifacts.folder import TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from ..utils.errors import InputError
from .chat import CHAT_KEY, ChatFrame, ChatTemplate
from .stopping import StopRule

_TEMPLATE_FILE = "chat_template.jinja"
_NO_SEGMENT_IDS = ("DistilBert", "MPNet", "TokenizersBackend")  # classes that compute them and leave them out


@dataclass(frozen=True)
class TokenizedContext:
    text: str
    ids: np.ndarray
    encoding: Encoding
    lead: int  # characters put before the text when it was tokenized
    bare_token: int | None

    def start_of(self, token: int) -> int:
        return max(self.encoding.token_to_chars(token)[0] - self.lead, 0)

    def characters(self, first: int, last: int) -> tuple[int, int]:
        """The slice of the text that tokens `first` to `last` stand for, without space at its ends."""
        start = self.start_of(first)
        # SentencePiece's bare word-start piece carries the offsets of the character after it.
        end = self.encoding.token_to_chars(last)[0 if self.ids[last] == self.bare_token else 1] - self.lead
        while 0 < end < len(self.text) and unicodedata.category(self.text[end]) == "Mn":
            end += 1  # a combining accent that the normaliser dropped
        piece = self.text[start : max(start, end)]
        start += len(piece) - len(piece.lstrip())
        return start, start + len(piece.strip())


class Tokenizer:
    def __init__(
        self,
        tokenizer_json: str,
        gives_segments: bool = True,
        chat: ChatFrame | None = None,
        template: ChatTemplate | None = None,
    ) -> None:
        """`gives_segments` is whether transformers passes this tokenizer's segment ids on to a model."""
        spec = json.loads(tokenizer_json) | {"truncation": None, "padding": None}
        self._control = {token["id"]: token for token in spec["added_tokens"] if token["special"]}
        self.chat, self.template = chat, template
        if spec["model"].get("type") == "Unigram":
            # Its vocabulary matches "</s>" by itself. No word holds a space, so these pieces can never match.
            vocabulary = spec["model"]["vocab"]
            for token in self._control.keys() & set(range(len(vocabulary))):
                vocabulary[token][0] = " " + vocabulary[token][0]
            spec["added_tokens"] = [token for token in spec["added_tokens"] if token["id"] >= len(vocabulary)]
        self._whole = _load(spec)
        self._plain = _load(spec | {"post_processor": None})  # a post-processor would move offsets
        self.framing = set(self.whole(("", "")).ids)  # the special tokens around a pair
        self.segments = gives_segments and any(self.whole(("a", "b")).type_ids)
        self._bare_token = self._plain.token_to_id("▁")
        self.unknown: int | None = spec["model"].get("unk_id")  # what a Unigram model has for any other character
        self._written: dict[str, str] = {}
        self.stop_rule = self._stop_rule((), whole_reply=False)

    @classmethod
    def of(cls, loaded: Any) -> "Tokenizer":
        """From one that transformers has loaded."""
        segments = "token_type_ids" in loaded.model_input_names
        return cls(loaded.backend_tokenizer.to_str(), segments, _chat_of(loaded.init_kwargs))

    def whole(self, segments: Sequence[str]) -> Encoding:
        """One text or a pair, with the tokenizer's own special tokens around it."""
        return self._whole.encode(*segments)

    def null_position(self, ids: np.ndarray) -> int | None:
        """Where "no answer here" is labelled and scored: at an input's first special token.

        That is [CLS] or <s>, and for T5, which has neither, the </s> after the question.
        """
        return next((position for position in range(len(ids)) if ids.item(position) in self.framing), None)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._plain.encode_batch_fast(texts)]

    def contexts(self, texts: Sequence[str], lead: str) -> list[TokenizedContext]:
        encodings = self._plain.encode_batch([lead + text for text in texts])
        return [
            TokenizedContext(text, np.array(encoding.ids, np.int32), encoding, len(lead), self._bare_token)
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return self._plain.decode([token for token in ids if token not in self._control]).strip()

    def stopping(self, texts: Sequence[str], whole_reply: bool = False) -> "Tokenizer":
        """The same, with another rule for where an answer ends."""
        other = copy.copy(self)
        other.stop_rule = self._stop_rule(texts, whole_reply)
        return other

    def _stop_rule(self, texts: Sequence[str], whole_reply: bool) -> StopRule:
        control = {number: token["content"] for number, token in self._control.items()}
        return StopRule(partial(self._plain.decode, skip_special_tokens=False), control, texts, whole_reply)

    @cached_property
    def prompts(self) -> "PromptEncoder":
        return PromptEncoder(self._whole, self._control, self.chat, {})

    def prompts_after(self, turns: Sequence[dict[str, str]]) -> "PromptEncoder":
        """For a message that follows `turns`. While the template sees them, a random word hides each control token."""
        if not turns:
            return self.prompts
        if not (self.chat and self.template):
            raise InputError("It has no chat template, and so no turns. Put all the text into the prompt's template.")
        if self.template.frame([]) != self.chat:
            raise InputError("Its chat template is not the one that it was exported with. Export it again.")
        words = {token["content"]: uuid.uuid4().hex for token in self._control.values()}
        frame = self.template.frame([turn | {"content": _replaced(turn["content"], words)} for turn in turns])
        return PromptEncoder(self._whole, self._control, frame, {word: text for text, word in words.items()})

    def as_written(self, character: str) -> str:
        """How `character` comes back from the tokens of a word that holds it. Empty where it is lost."""
        if character not in self._written:
            self._written[character] = self.decode(self._plain.encode(f"a{character}a").ids)[1:-1]
        return self._written[character]


class PromptEncoder:
    """Tokenizes a message in its chat frame as one string, in which only the frame can hold control tokens.

    Each of those is spelled as a random word, which no text holds, and which splits the string as the token would.
    """

    def __init__(
        self,
        plain: tokenizers.Tokenizer,
        control: dict[int, dict[str, Any]],
        chat: ChatFrame | None,
        hidden: Mapping[str, str],
    ) -> None:
        """`hidden` has the plain text that some words of the frame stand for."""
        self._tokenizer, self._framed, self._real = plain, chat is not None, dict[int, int]()
        frame, words = chat or ChatFrame("", "", False), {}
        used = [token for token in control.values() if token["content"] in frame.before + frame.after]
        if used:
            self._tokenizer = _load(json.loads(plain.to_str()))
        for token in sorted(used, key=lambda token: -len(token["content"])):
            word = words[token["content"]] = f"<{uuid.uuid4().hex}>"
            flags = {name: token[name] for name in ("lstrip", "rstrip", "normalized")}
            self._tokenizer.add_tokens([AddedToken(word, **flags)])
            self._real[self._tokenizer.token_to_id(word)] = token["id"]
        self._before, self._after = (_replaced(side, {**words, **hidden}) for side in (frame.before, frame.after))
        self._trims, ending = frame.trims, _any_of(words).search(frame.after)
        # What ends the user's turn also ends the assistant's, even where the model's config does not list it.
        self.turn_end = [token["id"] for token in used if ending and token["content"] == ending[0]]

    def encode(self, messages: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each one's ids, and for each id the place in the message where it ends. Those before it end at 0 or less."""
        texts = [self._before + (message.strip() if self._trims else message) + self._after for message in messages]
        encodings, encoded = self._tokenizer.encode_batch(texts, add_special_tokens=not self._framed), []
        for message, encoding in zip(messages, encodings, strict=True):
            shift = len(self._before) - self._trims * (len(message) - len(message.lstrip()))
            ids = np.array([self._real.get(token, token) for token in encoding.ids], np.int32)
            encoded.append((ids, np.maximum.accumulate([end for _, end in encoding.offsets]) - shift))
        return encoded


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    return _any_of(replacements).sub(lambda match: replacements[match[0]], text)


def _chat_of(config: dict[str, Any]) -> ChatFrame | None:
    return msgspec.convert(config.get(CHAT_KEY), ChatFrame | None)


def _load(spec: dict[str, object]) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    tokenizer.encode_special_tokens = True
    return tokenizer


def stored_tokenizer(folder: Path) -> Tokenizer:
    """The tokenizer of a reader folder."""
    config = json.loads((folder / TOKENIZER_CONFIG_FILE).read_bytes())
    if "model_input_names" in config:
        gives_segments = "token_type_ids" in config["model_input_names"]
    else:  # the first release did not record them
        gives_segments = not str(config.get("tokenizer_class")).startswith(_NO_SEGMENT_IDS)
    own = (folder / _TEMPLATE_FILE).read_text(encoding="utf-8") if (folder / _TEMPLATE_FILE).is_file() else None
    chat = _chat_of(config), ChatTemplate.of(own, config)
    return _parsed((folder / TOKENIZER_FILE).read_text(encoding="utf-8"), gives_segments, *chat)


_parsed = lru_cache(1)(Tokenizer)  # a run needs it to check its data, and again for each length
