"""A chat template, reduced to the text around the user's last message, so that it is rendered once for a reader."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, NoReturn

import msgspec

from ..utils.errors import InputError, first_line

CHAT_KEY = "qaeval_chat_frame"  # in a reader's tokenizer_config.json

_MARK = "QAEVALMESSAGE"
_MARKS = _MARK, f" {_MARK}\n"
_OPTIONS = {"add_generation_prompt": True, "enable_thinking": False}
_IN_TEMPLATE = "Put the system prompt and the examples into the prompt's template instead."
_TODAY = date(2024, 7, 26)  # some templates state the date, and answers must not change with it
# transformers passes a template no function, so the template gets this one as a macro.
_FIELDS = "".join(f"|replace('%{code}', '{_TODAY:%{code[-1]}}')" for code in (*"aAbBdHIjmMpSyY", "-d"))
_STRFTIME = "{% macro strftime_now(format) %}{{ format" + _FIELDS + " }}{% endmacro %}"


class ChatFrame(msgspec.Struct, frozen=True):
    before: str
    after: str  # up to where the assistant's answer starts
    trims: bool  # the space around the message is dropped


class ChatTemplate(msgspec.Struct, frozen=True):
    """As a reader folder holds it."""

    text: str
    tokens: tuple[tuple[str, str], ...]  # such as bos_token, which it may name

    @classmethod
    def of(cls, text: str | None, config: Mapping[str, Any]) -> "ChatTemplate | None":
        """From the template's file, if there is one, and the tokenizer's config."""
        named = {name: value for name, value in config.items() if name.endswith("_token")}
        spelled = {name: value["content"] if isinstance(value, dict) else value for name, value in named.items()}
        tokens = tuple((name, value) for name, value in spelled.items() if isinstance(value, str))
        return cls(found, tokens) if isinstance(found := text or config.get("chat_template"), str) else None

    def frame(self, turns: Sequence[dict[str, str]]) -> ChatFrame:
        """Around a user's message that follows `turns`. It is rendered as transformers would, without importing it."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", lambda m: m[1] + ("endif" if m[2] else "if true"), self.text)
        values = dict(self.tokens, tools=None, documents=None, raise_exception=_refuse, **_OPTIONS)
        marked = [turn | {"content": f"QAEVALTURN{number}."} for number, turn in enumerate(turns)]
        try:
            template = jinja.from_string(_STRFTIME + source, values)
            plain, spaced = (template.render(messages=[*turns, *_user(message)]) for message in _MARKS)
            shown = template.render(messages=[*marked, *_user(_MARK)])
        except Exception as error:  # a template may raise anything
            raise InputError(f"The chat template fails on these turns: {first_line(error)}. {_IN_TEMPLATE}") from error
        for turn in (turn for turn in marked if turn["content"] not in shown):
            raise InputError(f"The chat template drops a {turn['role']} message before the question. {_IN_TEMPLATE}")
        if not (frame := _split(_without_thought(plain), _without_thought(spaced))):
            raise InputError(f"The chat template loses the question where other turns come before it. {_IN_TEMPLATE}")
        return frame


def render_chat(tokenizer: Any, message: str) -> str:
    """By a tokenizer of transformers, with thinking turned off."""
    template = _STRFTIME + tokenizer.get_chat_template()
    text = tokenizer.apply_chat_template(_user(message), tokenize=False, chat_template=template, **_OPTIONS)
    return _without_thought(text)


def chat_frame(tokenizer: Any, source: str) -> ChatFrame:
    fix = "Correct it, or remove it to send the prompt as plain text."
    try:
        plain, spaced = (render_chat(tokenizer, message) for message in _MARKS)
    except Exception as error:  # a template may raise anything
        raise InputError(
            f"The chat template of {source} fails on a user message: {first_line(error)}. {fix}"
        ) from error
    if not (frame := _split(plain, spaced)):
        raise InputError(f"The chat template of {source} does not hold the user's message exactly once. {fix}")
    return frame


def _user(message: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": message}]


def _without_thought(text: str) -> str:
    return text + "\n</think>\n\n" * text.rstrip().endswith("<think>")  # some templates open a thought all the same


def _split(plain: str, spaced: str) -> ChatFrame | None:
    """From what each of `_MARKS` renders as."""
    before, _, after = plain.partition(_MARK)
    return ChatFrame(before, after, trims=plain == spaced) if plain.count(_MARK) == 1 else None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
