"""One request to an endpoint, through the `openai` client with its retries, and what each failure means to the user."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
import msgspec
import openai

from ..utils.errors import InputError, QaevalError, RunError, chain_of, flag, one_line
from ..utils.progress import log
from ..utils.version import __version__
from .endpoint import Endpoint

RETRIES = 6  # the client waits about 20 seconds in all between them, or as long as Retry-After says
_CONNECT_SECONDS = 10
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1|0\.0\.0\.0")
_NO_QUOTA = re.compile("insufficient_quota|billing_hard_limit|credit balance|insufficient (?:balance|credits)", re.I)
_TOO_LONG = re.compile(
    r"context[ _-](?:length|size|window)|maximum model length|(?:prompt|input|request) (?:is )?too (?:long|large)"
    r"|exceeds the maximum number of tokens",
    re.I,
)
KEPT = "The answers so far are kept, and the same command goes on."
MORE_ROOM = (
    "Give the server a longer context (vLLM: --max-model-len, llama.cpp: -c, Ollama: OLLAMA_CONTEXT_LENGTH), or "
    f"shorten the question's. {flag('max-answer-tokens')} takes room too. {KEPT}"
)


class Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: Any = None
    reasoning: Any = None  # the thought, from Ollama and vLLM
    reasoning_content: Any = None  # from llama.cpp, and from older vLLM


class Choice(msgspec.Struct):
    message: Message = msgspec.field(default_factory=Message)
    finish_reason: str | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: dict[str, Any] | None = None


class Completion(msgspec.Struct):
    choices: list[Choice]
    usage: Usage | None = None


class RejectedError(RunError):
    """The server found fault with a request. Another form of it may pass."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class _FinalError(openai.OpenAIError):
    """The client does not retry one of its own errors."""


class _Http(httpx2.Client):
    """Sees each attempt of the client. It follows no redirect, so a request reaches one host only.

    Each attempt has a lane, with a connection of its own: a shared pool scans all of them, under one lock.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        # A proxy of the environment would be another host that sees the key, and could not reach this machine anyway.
        options: Any = {"verify": httpx2.create_ssl_context(), "trust_env": not _LOOPBACK.fullmatch(endpoint.host)}
        super().__init__(**options)
        self._lanes = [httpx2.Client(**options) for _ in range(endpoint.concurrency)]
        self._idle = list(self._lanes)
        self._is_openai, self._reached, self.stopped, self.last = endpoint.is_openai, False, False, threading.local()
        self._own = {"Accept": "application/json", "User-Agent": f"qaeval/{__version__}"}
        self._own |= {"Authorization": endpoint.authorization} if endpoint.authorization else {}

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()

    def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        if self.stopped:
            raise _FinalError("the run has stopped")
        if not self._is_openai:  # the client adds an organisation, a project and any header from the environment
            sizes = {"Content-Type": "application/json", "Content-Length": str(len(request.content))}
            request.headers = httpx2.Headers({"Host": request.url.netloc.decode()} | sizes)
        request.headers.update(self._own)
        lane, self.last.began = self._idle.pop(), time.perf_counter()
        try:
            response = lane.send(request, follow_redirects=False)
        except httpx2.ConnectError as error:
            if self._reached:  # a server that restarts is worth the wait, and a wrong address is not
                raise
            raise _FinalError(one_line(error)) from None
        finally:
            self._idle.append(lane)
        self._reached = True
        if response.status_code == 429 and _NO_QUOTA.search(response.text):
            response.headers["x-should-retry"] = "false"
        return response


class Connection:
    """Safe to use from several threads. `key_flag` is the option that gives this endpoint a key."""

    def __init__(self, endpoint: Endpoint, key_flag: str) -> None:
        self._endpoint, self._key_flag, self._waited = endpoint, key_flag, False
        self._http = _Http(endpoint)
        self._client = openai.OpenAI(
            api_key="unused",  # or the client takes the environment's. `_Http` sets the header.
            base_url=endpoint.base_url,
            default_query=endpoint.query,
            timeout=httpx2.Timeout(endpoint.timeout, connect=min(endpoint.timeout, _CONNECT_SECONDS)),
            max_retries=RETRIES,
            on_retry=self._tell_of_retry,
            http_client=self._http,
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        theirs = logging.getLogger(httpx2.__name__)  # it logs each URL, with its query
        theirs.addFilter(self._scrub)
        try:
            yield
        finally:
            self.stop()
            self._client.close()
            theirs.removeFilter(self._scrub)

    def stop(self) -> None:
        """The requests in flight go on, and none is sent or repeated."""
        self._http.stopped = True

    def _scrub(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._endpoint.scrubbed(record.getMessage()), ()
        return True

    def _tell_of_retry(self, _: object) -> None:
        if not (self._waited or self._http.stopped):
            self._waited = True
            log.info("%s is busy or has failed. Each request is tried up to %d times.", self._endpoint, RETRIES + 1)

    def complete(self, body: Mapping[str, Any], about: str) -> tuple[Completion, float]:
        """With the seconds of the attempt that succeeded. `about` names the question, for an error."""
        try:
            # The typed `chat.completions.create` takes several times the CPU, and lets any reply pass for a completion.
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            failure = self._refused(error.response, about)
        except openai.OpenAIError as error:
            failure = self._unreached(error)
        else:
            seconds = time.perf_counter() - self._http.last.began
            with suppress(msgspec.DecodeError):
                if (completion := msgspec.json.decode(response.text, type=Completion, strict=False)).choices:
                    return completion, seconds
            failure = self._refused(response, about)
        raise failure  # outside the handlers, since the client's errors hold the request with its key

    def _unreached(self, error: Exception) -> QaevalError:
        endpoint = self._endpoint
        if isinstance(error, openai.APITimeoutError):
            return RunError(
                f"{endpoint} gave no reply in {endpoint.timeout:g} seconds, {RETRIES + 1} times. Check the server, "
                f"lower {flag('concurrency')} or raise {flag('timeout')}. {KEPT}"
            )
        cause = error if isinstance(error, _FinalError) else next(filter(str, list(chain_of(error))[::-1]))
        said = endpoint.scrubbed(one_line(cause))[:200]
        return RunError(f"The connection to {endpoint} failed: {said}. Check the URL, and that the server runs. {KEPT}")

    def _refused(self, response: httpx2.Response, about: str) -> QaevalError:
        endpoint, status, text = self._endpoint, response.status_code, self._endpoint.scrubbed(response.text)
        message = _error_message(text)
        said = f"{status}: {' '.join((message or text).split()).rstrip('.')[:300] or response.reason_phrase}"
        has_version = re.search(r"/v\d", endpoint.base_url.removeprefix(endpoint.origin))
        path = "Check the URL's path." if has_version else f"Most URLs end in /v1, as in {endpoint}/v1"
        if response.has_redirect_location:
            target = response.url.join(response.headers["location"]).copy_with(userinfo=b"", query=None, fragment=None)
            return InputError(
                f"{endpoint} redirects to {endpoint.scrubbed(str(target)).removesuffix('/chat/completions')}, and "
                "qaeval sends nothing to an address that you have not named. If it is right, give that URL."
            )
        if status == 401:  # servers answer this with a part of the key, which no scrubbing would find
            fault = "refuses the key" if endpoint.authorization or endpoint.query else "needs a key"
            return InputError(
                f"{endpoint} {fault} (401). Put a valid one in an environment variable, and give "
                f"{flag(self._key_flag, 'NAME')}."
            )
        if status == 402 or _NO_QUOTA.search(text):
            return RunError(f"The quota at {endpoint} is used up ({said}). Add credit, as waiting will not. {KEPT}")
        if status == 429:
            return RunError(f"{endpoint} limits the rate ({said}). Wait, or lower {flag('concurrency')}. {KEPT}")
        if status == 413 or (message and _TOO_LONG.search(text)):
            return RunError(f"{endpoint} finds {about} too long ({said}). {MORE_ROOM}")
        if message and re.search(r"model.{0,200}(not exist|not found)|(unknown|invalid|no such) model\b", text, re.I):
            return InputError(
                f"{endpoint.base_url} has no model {endpoint.model} ({said}). Give the server's name for it."
            )
        if status in (404, 405):
            return InputError(f"{endpoint} has no chat route ({said}). {path}")
        if status == 200 and not message:
            return InputError(f"The reply of {endpoint} is not a chat completion in JSON ({said[:100]}). {path}")
        if status == 200 or status >= 500:
            return RunError(f"{endpoint} failed on {about} ({said}). Check the server. {KEPT}")
        fix = "Check what the key allows." if status == 403 else f"Check the prompt and {flag('extra-body')}."
        return RejectedError(f"{endpoint} rejects {about} ({said}). {fix} {KEPT}", text)


def _error_message(text: str) -> str | None:
    """OpenAI, Ollama and llama.cpp put it under `error`. Older vLLM has it on top, and FastAPI calls it `detail`."""
    try:
        found = msgspec.json.decode(text)
    except msgspec.DecodeError:
        return None
    for name in ("error", "message", "detail"):
        found = (found.get(name) or found) if isinstance(found, dict) else found
    return found if isinstance(found, str) else None
