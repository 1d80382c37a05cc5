"""A prompt of several turns: a system prompt, examples, and then the question."""

import msgspec

from ..data.query import Query
from .template import Template

Examples = tuple[tuple[str, str], ...]  # each a user's message, and the reply to it


def opening(system: str | None, examples: Examples | None) -> list[dict[str, str]]:
    """The turns before the question's."""
    turns = [{"role": "system", "content": system}] if system is not None else []
    for message, reply in examples or ():
        turns += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]
    return turns


def user_message(template: str, query: Query) -> str:
    return Template.parse(template).fill(query.text.strip(), query.read_context)[0]


class Prompt(msgspec.Struct, frozen=True):
    template: str
    system: str | None = None
    examples: Examples = ()
    stop: tuple[str, ...] = ()

    def messages(self, query: Query) -> list[dict[str, str]]:
        return [*opening(self.system, self.examples), {"role": "user", "content": user_message(self.template, query)}]
