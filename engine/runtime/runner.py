"""Runs batches of a shard's windows on one backend."""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, Protocol

from ..artifacts.card import Card
from ..backends.protocol import MAX_HALVINGS, Backend
from ..kinds import kind_of
from ..text.settings import Settings
from ..text.tokenizer import Tokenizer
from ..types import Batch, Window
from ..utils.errors import OutOfMemoryError, flag
from ..utils.progress import log
from .batching import Group
from .pending_shard import PendingShard


class Runner(Protocol):
    """Fills in the outputs of a shard's windows. It is called in its backend's threads."""

    @property
    def backend(self) -> Backend: ...

    @property
    def whole_questions(self) -> bool:
        """Whether each call must hold all windows of its questions."""

    def run(self, shard: PendingShard, groups: Sequence[Group]) -> None: ...


class LazyRunner:
    """Loads a runner when it first gets work. That runner shares the threads and limits of `backend`.

    It gets one window a call: with weights that are not packed, a product's rounding depends on its count of rows.
    A backend that shares prefixes has packed ones.
    """

    whole_questions = False

    def __init__(self, load: Callable[[], Runner], backend: Backend) -> None:
        self._load, self.backend, self._lock = load, backend, threading.Lock()
        self._runner: Runner | None = None

    def run(self, shard: PendingShard, groups: Sequence[Group]) -> None:
        with self._lock:
            self._runner = self._runner or self._load()
        alone = [[index] for group in groups for index in group]
        self._runner.run(shard, groups if self.backend.limits.shares_prefixes else alone)


class BackendRunner:
    whole_questions = False

    def __init__(self, backend: Backend, card: Card, settings: Settings) -> None:
        self.backend, self._kind = backend, kind_of(card)
        self._compute = partial(self._kind.compute, backend, card=card, cap=settings.max_answer_tokens)
        self._most_tokens, self._halvings, self._halving = sys.maxsize, 0, threading.Lock()

    def run(self, shard: PendingShard, groups: Sequence[Group]) -> None:
        for group in [list(chain(*groups))] if self.backend.limits.queue > 1 else groups:
            earlier = ((shard.windows[index], shard.outputs[index]) for index in group)
            windows = [window if had is None else self._kind.with_draft(window, had) for window, had in earlier]
            for index, output in zip(group, self._outputs(windows, shard.cutter.tokenizer), strict=True):
                shard.outputs[index] = output

    def _outputs(self, windows: Sequence[Window], tokenizer: Tokenizer) -> Sequence[Any]:
        """One output for each window. Running out of memory halves this batch and all later ones."""
        width = self.backend.limits.width(len(windows[0].ids))
        while True:
            most_tokens = self._most_tokens
            rows = max(1, min(len(windows), most_tokens // width))
            try:
                parts = (windows[at : at + rows] for at in range(0, len(windows), rows))
                return [output for part in parts for output in self._compute(Batch.of(part), tokenizer=tokenizer)]
            except OutOfMemoryError as error:
                with self._halving:
                    if self._most_tokens == most_tokens:  # else another thread has just halved them
                        self._halve(rows, width, error)

    def _halve(self, rows: int, width: int, error: OutOfMemoryError) -> None:
        if rows == 1 or self._halvings == MAX_HALVINGS:
            raise OutOfMemoryError(
                f"{error.quoted} A batch of {rows} by {width} tokens does not fit. Free some memory, lower "
                f"{flag('length')}, or give {flag('device', 'cpu')}."
            ) from None
        self._halvings += 1
        self._most_tokens = max(1, min(rows, self.backend.limits.rows(width)) // 2) * width
        log.warning(
            "Out of memory, so batches are halved to %d tokens (%d of %d times).",
            *(self._most_tokens, self._halvings, MAX_HALVINGS),
        )
