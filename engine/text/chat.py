"""A chat template, reduced to the text around one user message, so that a run needs no template engine."""

from datetime import date
from typing import Any

import msgspec

from ..utils.errors import InputError, first_line

CHAT_KEY = "qaeval_chat_frame"  # in a reader's tokenizer_config.json

_MARK = "QAEVALMESSAGE"
_TODAY = date(2024, 7, 26)  # some templates state the date, and answers must not change with it
# transformers passes a template no function, so the template gets this one as a macro.
_FIELDS = "".join(f"|replace('%{code}', '{_TODAY:%{code[-1]}}')" for code in (*"aAbBdHIjmMpSyY", "-d"))
_STRFTIME = "{% macro strftime_now(format) %}{{ format" + _FIELDS + " }}{% endmacro %}"


class ChatFrame(msgspec.Struct, frozen=True):
    before: str
    after: str  # up to where the assistant's answer starts
    trims: bool  # the space around the message is dropped


def render_chat(tokenizer: Any, message: str) -> str:
    """By a tokenizer of transformers, with thinking turned off."""
    template = _STRFTIME + tokenizer.get_chat_template()
    options = {"add_generation_prompt": True, "enable_thinking": False, "chat_template": template}
    text = tokenizer.apply_chat_template([{"role": "user", "content": message}], tokenize=False, **options)
    return text + "\n</think>\n\n" * text.rstrip().endswith("<think>")  # some templates open a thought all the same


def chat_frame(tokenizer: Any, source: str) -> ChatFrame:
    fix = "Correct it, or remove it to send the prompt as plain text."
    try:
        plain, spaced = render_chat(tokenizer, _MARK), render_chat(tokenizer, f" {_MARK}\n")
    except Exception as error:  # a template may raise anything
        raise InputError(
            f"The chat template of {source} fails on a user message: {first_line(error)}. {fix}"
        ) from error
    if plain.count(_MARK) != 1:
        raise InputError(f"The chat template of {source} does not hold the user's message exactly once. {fix}")
    before, after = plain.split(_MARK)
    return ChatFrame(before, after, trims=plain == spaced)
