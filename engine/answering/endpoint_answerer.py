"""Answers from an endpoint, several requests at a time."""

import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import msgspec

from ..data.query import Query
from ..text.settings import CHAT_TOKENS
from ..text.turns import Prompt
from ..utils.errors import InputError, flag
from ..utils.progress import log
from ..utils.storage import fingerprint
from ..utils.version import __version__
from .endpoint import Endpoint
from .protocol import Answered, Answerer, Conditions, Profile, Task

if TYPE_CHECKING:
    from .endpoint_chat import Outcome

_GRACE_SECONDS = 30  # after a failure, for the other requests in flight, which are paid for
_VERDICT_TOKENS = 16  # some hosts take no lower cap


class EndpointAnswerer(Answerer):
    """Nothing shows whether a served model has changed, so its answers outlive the command only under a `version`."""

    def __init__(
        self, endpoint: Endpoint, prompt: Prompt, name: str, version: str | None, cap: int | None, judges: bool = False
    ) -> None:
        self._endpoint, self._prompt, self._judges = endpoint, prompt, judges
        self._cap, self._own_cap = cap or (_VERDICT_TOKENS if judges else CHAT_TOKENS), cap is not None
        self._key_flag = "judge-api-key-env" if judges else "api-key-env"
        if endpoint.is_openai and not endpoint.authorization:
            raise InputError(f"{endpoint} needs a key. Set OPENAI_API_KEY, or give {flag(self._key_flag, 'NAME')}.")
        self._tokens, self._uncounted = [0, 0], False
        self._withheld = defaultdict[str, list[str]](list)  # ids, by the reason
        own, asked = fingerprint(endpoint.identity, version), fingerprint(prompt, cap)
        sent = msgspec.to_builtins(prompt) | {"max_answer_tokens": self._cap, "extra_body": endpoint.extra_body}
        self.profile = Profile(
            name=name,
            fingerprints={"endpoint": own, "settings": fingerprint(asked, name)},
            identity=fingerprint(own, asked),
            transient=version is None,
            facts={"versions": {"qaeval": __version__}, "reader_version": version, "endpoint": str(endpoint)}
            | {"price": endpoint.price, "prompt": sent},
            by_context=True,
        )

    @contextmanager
    def started(self) -> Iterator[None]:
        from .endpoint_chat import Chat  # these import openai
        from .endpoint_client import Connection

        self._connection = Connection(self._endpoint, self._key_flag)
        self._chat = Chat(self._connection, self._endpoint, self._prompt, self._cap, self._own_cap)
        try:
            with self._connection.opened():
                yield
        finally:
            self._warn()

    def conditions(self) -> Conditions:
        return Conditions(hardware={"server": self._endpoint.origin}, batch_size=self._endpoint.concurrency)

    def answer(self, queries: Iterable[Query], task: Task) -> Generator[Answered, None, None]:
        """A request takes the place of another only once that one's answer is stored."""
        coming, ended, flying = iter(queries), SimpleQueue[tuple[Query, "Outcome | Exception"]](), 0
        failure, deadline = None, None

        def ask(query: Query) -> None:
            try:
                ended.put((query, self._chat.ask(query, "an answer" if self._judges else f"question {query.id}")))
            except Exception as error:
                ended.put((query, error))

        while True:
            for query in islice(coming, 0 if failure else self._endpoint.concurrency - flying):
                # A pool's threads are joined at exit, so Ctrl-C would wait for a request that hangs.
                threading.Thread(target=copy_context().run, args=(ask, query), daemon=True).start()
                flying += 1
            arrived = []
            with suppress(Empty):
                arrived.append(ended.get(bool(flying), deadline and max(0, deadline - time.monotonic())))
                arrived += [ended.get() for _ in range(ended.qsize())]
            if not arrived:
                break
            flying -= len(arrived)
            if not failure and (failure := next((e for _, e in arrived if isinstance(e, Exception)), None)):
                self._connection.stop()
                deadline = time.monotonic() + _GRACE_SECONDS
            if done := [(query, outcome) for query, outcome in arrived if not isinstance(outcome, Exception)]:
                yield self._answered(done, task)
        if failure:
            raise failure

    def _answered(self, done: list[tuple[Query, "Outcome"]], task: Task) -> Answered:
        for query, (reply, _, withheld) in done:
            self._tokens[0] += reply.input_tokens or 0
            self._tokens[1] += reply.output_tokens or 0
            self._uncounted |= reply.input_tokens is None
            if withheld:
                self._withheld[withheld].append(query.id)
        if price := self._endpoint.price:
            task.note(f"{sum(each * count for each, count in zip(price, self._tokens, strict=True)) / 1e6:,.4f} spent")
        elif any(self._tokens):
            task.note(f"{sum(self._tokens):,} tokens")
        task.advance(sum(query.size for query, _ in done))
        queries, outcomes = zip(*done, strict=True)
        return Answered(queries, [o.reply for o in outcomes], [o.seconds for o in outcomes if o.seconds])

    def _warn(self) -> None:
        if self._uncounted and self._endpoint.price:
            log.warning("%s did not count the tokens of every reply, so its cost is unknown.", self._endpoint)
        for reason, ids in self._withheld.items() if not self._judges else ():  # a run counts its missing verdicts
            log.warning(
                "%s gave no answer to %d questions, such as %s: %s. They have no prediction, and score 0.",
                *(self._endpoint, len(ids), ids[0], reason),
            )
        self._withheld.clear()
