"""A model behind OpenAI's chat API: where it is, what it costs, and the credentials that only it may see."""

import base64
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from ..utils.errors import InputError, flag

EXAMPLE = "qwen3:8b@http://localhost:11434/v1"
MOST_REQUESTS = 512  # at once. Each takes a thread and a socket.
_NAMED = re.compile(r"(.+?)@(https?://.*)", re.I | re.S)  # a model's name may hold an @, and so may a URL
_LOOKS_LIKE_ONE = re.compile(r"://|@(?:localhost\b|[^/@]*:|[\w-]+(?:\.[\w-]+)+(?:/.*)?/v\d\w*(?:[/?]|$))")
_CREDENTIAL = re.compile("key|token|secret|sig|pass|auth|code|cred", re.I)
_OWN_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")


@dataclass(frozen=True, repr=False, eq=False)
class Endpoint:
    """A reader or a judge on any server with OpenAI's chat API, as in `Endpoint("http://localhost:8000/v1", "qwen")`.

    `price` is that of a million input tokens, and of a million output tokens. `extra_body` has further fields for each
    request. `timeout` is how many seconds one attempt may take. `OPENAI_API_KEY` is used only for OpenAI's own host.
    """

    url: str  # the base, which usually ends in /v1
    model: str  # as the server names it
    api_key: str | None = None  # sent only to this URL
    concurrency: int = 8  # requests in flight at once
    price: tuple[float, float] | None = None  # in any currency
    extra_body: Mapping[str, Any] | None = None  # such as {"reasoning_effort": "low"}
    timeout: float = 300.0  # in seconds

    def __post_init__(self) -> None:
        if not _is_url(self.url):  # it may hold a password, so it is not quoted
            raise InputError(
                "An endpoint's URL must be like http://localhost:11434/v1. In a password, write / ? # and @ as %2F, "
                "%3F, %23 and %40."
            )
        if not isinstance(self.model, str) or not self.model.strip() or "://" in self.model:
            raise InputError(f"The endpoint {self.base_url} needs a model's name, as in {EXAMPLE}.")
        if self.api_key is not None and not (isinstance(self.api_key, str) and re.fullmatch("[!-~]+", self.api_key)):
            raise InputError(f"The key for {self} is empty, or holds a space or an unusual character. Copy it again.")
        if self.api_key and self._password:
            raise InputError(f"{self} has both a key and a password in its URL. Give one of them.")
        if (
            isinstance(self.concurrency, bool)
            or not isinstance(self.concurrency, int)
            or not 1 <= self.concurrency <= MOST_REQUESTS
        ):
            raise InputError(
                f"{flag('concurrency', self.concurrency)} is out of range. Give a number from 1 to {MOST_REQUESTS}."
            )
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < math.inf:
            raise InputError(f"{flag('timeout', self.timeout)} is no time to wait. Give seconds, above 0.")
        object.__setattr__(self, "price", self.price if self.price is None else parse_price(self.price))
        object.__setattr__(self, "extra_body", None if self.extra_body is None else parse_body(self.extra_body))

    def __str__(self) -> str:
        return f"{self.model}@{self.base_url}"

    def __repr__(self) -> str:
        return f"<Endpoint {self}>"

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @property
    def origin(self) -> str:
        return f"{self._parts.scheme}://{self._parts.netloc.rpartition('@')[2].lower()}"

    @property
    def base_url(self) -> str:
        """Without a password and a query, either of which may be a credential."""
        return self.origin + self._parts.path.rstrip("/").removesuffix("/chat/completions")

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self._parts.query, keep_blank_values=True))

    @property
    def identity(self) -> object:
        """What of it can change an answer. A new key does not."""
        return str(self), {k: v for k, v in self.query.items() if not _CREDENTIAL.search(k)}, self.extra_body or {}

    @property
    def is_openai(self) -> bool:
        return bool(re.fullmatch(r"https://(?:\w+\.)?api\.openai\.com(?::443)?", self.origin))

    @property
    def _password(self) -> str:
        """With the user's name, as the Basic scheme sends them."""
        user, password = (unquote(part or "") for part in (self._parts.username, self._parts.password))
        return base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else ""

    @property
    def _key(self) -> str:
        return self.api_key or (os.environ.get("OPENAI_API_KEY", "").strip() if self.is_openai else "")

    @property
    def authorization(self) -> str | None:
        """The header's value."""
        if self._password:
            return f"Basic {self._password}"
        return f"Bearer {self._key}" if self._key else None

    def scrubbed(self, text: str) -> str:
        """Another program's text, without the credentials that it may repeat."""
        written = [self._parts.password or self._parts.username or ""]
        written += [pair.partition("=")[2] for pair in self._parts.query.split("&")]
        secrets = {self._key, self._password, *written, *map(unquote, written), *self.query.values()}
        secrets |= {spelled for s in secrets for spelled in (quote(s, safe=""), json.dumps(s)[1:-1])}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = re.sub(re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text


def names_endpoint(given: object) -> bool:
    """Also where it does so badly. Such a text is never taken for a Hub id with a revision, and never quoted."""
    return isinstance(given, str) and bool(_LOOKS_LIKE_ONE.search(given)) and not os.path.isdir(given)  # noqa: PTH112


def parse_endpoint(text: str) -> Endpoint:
    if not (match := _NAMED.fullmatch(text.strip())):
        raise InputError(f"Write an endpoint as MODEL@URL, with the URL's http:// or https://, as in {EXAMPLE}.")
    return Endpoint(match[2], match[1])


def parse_price(value: Any) -> tuple[float, float]:
    parts = value.split(",") if isinstance(value, str) else value
    try:
        given, written = (float(part) for part in (parts if isinstance(parts, Sequence) else ()))
    except (TypeError, ValueError):
        given = written = math.nan
    if not (0 <= given < math.inf and 0 <= written < math.inf):
        raise InputError(
            f"{flag('price', value)} is not two prices. Give that of a million input tokens, and that of a million "
            "output tokens, as in 0.15,0.6."
        )
    return given, written


def parse_body(value: Any) -> dict[str, Any]:
    try:
        body = json.loads(value if isinstance(value, str) else json.dumps(dict(value), allow_nan=False))
    except (TypeError, ValueError):
        body = None
    if not isinstance(body, dict):
        raise InputError(f'{flag("extra-body")} must be a JSON object, such as {{"reasoning_effort": "low"}}.')
    for name in (name for name in _OWN_FIELDS if name in body):
        instead = f"Give {flag('max-answer-tokens')}" if "tokens" in name else "Leave it out"
        raise InputError(f"{flag('extra-body')} has {name}, which qaeval sets itself. {instead}.")
    return body


def _is_url(url: object) -> bool:
    if not isinstance(url, str) or not url.isprintable() or " " in url:
        return False
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    # With a bare / ? or # in a password, the rest of it would pass for the path, and its start for the host.
    return bool(valid) and "#" not in url and "@" not in parts.path + parts.query
