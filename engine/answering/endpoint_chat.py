"""One question to an endpoint: the form of request that its model takes, and what the reply amounts to."""

import re
import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..data.query import Query
from ..text.replies import read_reply
from ..text.turns import Prompt
from ..utils.errors import RunError, flag
from ..utils.progress import log
from .endpoint import Endpoint
from .endpoint_client import KEPT, MORE_ROOM, Choice, Completion, Connection, RejectedError, Usage
from .protocol import Reply

THOUGHT_TOKENS = 4096  # for a model that thinks, unless the user sets the cap
_LEAST_WINDOW = 256  # no server cuts a prompt to fewer tokens
_USUAL_WINDOW = 1024  # from here on, a count at a power of two is worth a second request
# Endings that OpenAI and Azure report as a bad request.
_AS_ERRORS = {"content_filter": "content_filter|content_policy|invalid_prompt", "length": "output limit was reached"}
_UNSUPPORTED = re.compile("unsupported|not supported|unrecognized|unknown|not permitted|deprecated", re.I)
_FAILED = ("error", "abort", "tool_calls", "function_call", "insufficient_system_resource")  # as a finish_reason
_ENDLESS = "the thought did not end"


class Outcome(NamedTuple):
    reply: Reply
    seconds: float
    withheld: str | None = None  # why the reply has no text


@dataclass
class _Spent:
    """By all requests for one question."""

    tokens: tuple[int, int] | None = (0, 0)

    def add(self, usage: Usage | None) -> None:
        if not (self.tokens and usage and usage.completion_tokens is not None and usage.prompt_tokens):
            self.tokens = None
            return
        written = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)  # with any thought
        self.tokens = self.tokens[0] + usage.prompt_tokens, self.tokens[1] + written

    def reply(self, text: str | None, hit_cap: bool = False) -> Reply:
        given, written = self.tokens or (None, None)
        return Reply(text, hit_cap=hit_cap, input_tokens=given, output_tokens=written)


class Chat:
    """Safe to use from several threads. What one request shows of the model holds for the later ones."""

    def __init__(self, connection: Connection, endpoint: Endpoint, prompt: Prompt, cap: int, own_cap: bool) -> None:
        """`own_cap` is whether the user has set it."""
        self._connection, self._endpoint, self._prompt = connection, endpoint, prompt
        self._cap, self._largest_cap = cap, cap if own_cap else cap + THOUGHT_TOKENS
        self._lock, self._learned, self._counts = threading.Lock(), set[str](), Counter[str | None]()
        self._probing, self._whole = threading.Lock(), dict[int, int]()  # by a window, the bytes of a prompt that fit

    def ask(self, query: Query, about: str) -> Outcome:
        messages, spent = self._prompt.messages(query), _Spent()
        cap = self._largest_cap if "thinks" in self._learned else self._cap
        while True:
            completion, seconds = self._complete(messages, cap, about, spent)
            choice, usage = completion.choices[0], completion.usage or Usage()
            content, cut = _content(choice), choice.finish_reason == "length"
            answer = read_reply(content or "")[0].strip()
            if not (cut and cap < self._largest_cap and (not answer or _has_thought(choice, usage))):
                break
            cap = self._largest_cap
            self._learn("thinks", f"thinks before it answers, so it may write {cap:,} tokens for each question")
        self._require_whole(messages, usage.prompt_tokens or 0, about, spent)
        withheld = self._withheld(choice, answer, cap, about)
        stops = [answer.find(stop) for stop in self._prompt.stop if stop in answer]
        text = None if withheld else answer[: min(stops, default=None)].rstrip()
        return Outcome(spent.reply(text, cut and not stops), seconds, withheld)

    def _withheld(self, choice: Choice, answer: str, cap: int, about: str) -> str | None:
        """Why a model has given no answer. Where the fault is not the model's own, the run stops."""
        reason, ending = None, choice.finish_reason
        if ending == "content_filter":
            reason = "a content filter"
        elif choice.message.refusal or ending == "refusal":
            reason = "a refusal"
        elif ending == "length" and not answer:
            reason = _ENDLESS
        elif ending in _FAILED or _content(choice) is None or (not answer and _has_thought(choice, Usage())):
            raise RunError(
                f"{self._endpoint} gave no answer to {about}, and ended with {ending!r:.40}. Check the server's log, "
                f"and how it parses thoughts. {KEPT}"
            )
        with self._lock:
            self._counts[reason] += 1
            usual = self._counts[_ENDLESS] >= max(10, self._counts.total() / 2)
        if reason == _ENDLESS and (usual or cap < THOUGHT_TOKENS):
            raise RunError(
                f"{self._endpoint} spent all {cap:,} tokens on thought, and gave no answer to {about}. Give "
                f"{flag('max-answer-tokens', max(THOUGHT_TOKENS, 4 * cap))}, or less thought in {flag('extra-body')}."
            )
        return reason

    def _complete(
        self, messages: list[dict[str, str]], cap: int, about: str, spent: _Spent
    ) -> tuple[Completion, float]:
        """Every server knows `max_tokens` and `temperature`, but some models refuse them."""
        endpoint, extra, refused = self._endpoint, self._endpoint.extra_body or {}, set(self._learned)
        while True:
            body: dict[str, Any] = {"model": endpoint.model, "messages": messages, "stream": False}
            body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = cap
            body |= {} if "temperature" in refused else {"temperature": 0}
            try:
                completion, seconds = self._connection.complete(body | dict(extra), about)
                spent.add(completion.usage)
                break
            except RejectedError as error:
                if ending := next((name for name, words in _AS_ERRORS.items() if re.search(words, error.said)), None):
                    completion, seconds = Completion([Choice(finish_reason=ending)]), 0.0
                    break
                named = {"temperature"} - extra.keys() | ({"max_tokens"} if _UNSUPPORTED.search(error.said) else set())
                if not (new := {name for name in named - refused if name in error.said}):
                    raise
                refused |= new
        if "temperature" in refused:
            self._learn("temperature", "refuses temperature 0, so its answers may differ from run to run")
        self._learned |= refused
        return completion, seconds

    def _learn(self, fact: str, notice: str) -> None:
        with self._lock:
            if fact not in self._learned:
                self._learned.add(fact)
                log.warning("%s %s.", self._endpoint, notice)

    def _require_whole(self, messages: list[dict[str, str]], count: int, about: str, spent: _Spent) -> None:
        """Ollama cuts a long prompt in silence, to its window or to half of that.

        A low count is only a hint, since some servers leave cached tokens out and some count nothing. It is proof
        where a longer prompt with a new start gets the very same count, and a short one gets another.
        """
        text = " ".join(message["content"] for message in messages)
        size, window = len(text.encode()), 1 << (count + 8).bit_length() - 1
        fills_one = window >= _USUAL_WINDOW and count <= window + 8 and 2 * count < size
        if not (fills_one or _LEAST_WINDOW <= count < len(text.split())):
            return

        def counted(probe: list[dict[str, str]]) -> int | None:
            usage = self._complete(probe, 16, about, spent)[0].usage
            return usage.prompt_tokens if usage else None

        start = " ".join(uuid.uuid4().hex[:16])  # a token or more each, which is enough to pass the window
        longer = [messages[0] | {"content": f"{start} and more. {messages[0]['content']}"}, *messages[1:]]
        with self._probing:
            if size < 1.5 * self._whole.get(window, 0):  # it has shown more room, and halves only twice as much
                return
            again = counted(longer)
            if again == count and counted([{"role": "user", "content": "Say yes."}]) not in (count, None):
                raise RunError(
                    f"{self._endpoint} reads only {count:,} tokens of {about}, and drops the rest. {MORE_ROOM}"
                )
            if again in (count, None) or (again or 0) > max(count, window + 8):  # else the longer one was cut
                self._whole[window] = size


def _content(choice: Choice) -> str | None:
    if isinstance(content := choice.message.content, list):
        return "".join(str(part.get("text") or "") for part in content if part.get("type") == "text")
    return content


def _has_thought(choice: Choice, usage: Usage) -> bool:
    message, counted = choice.message, (usage.completion_tokens_details or {}).get("reasoning_tokens")
    if isinstance(message.content, list):
        inside = any(part.get("type") != "text" for part in message.content)
    else:
        inside = read_reply(message.content or "")[0].strip() != (message.content or "").strip()
    return bool(message.reasoning or message.reasoning_content or counted or inside)
