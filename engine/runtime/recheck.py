"""The re-check: a fast backend answers everything, and an exact one answers its close calls again."""

from collections.abc import Sequence
from functools import partial

from ..artifacts.card import Card
from ..artifacts.folder import Calibration
from ..kinds import kind_of
from ..text.settings import Settings
from .batching import Group, group_windows
from .pending_shard import PendingShard
from .runner import Runner


class RecheckRunner:
    """`exact` runs in the same thread, so its time counts towards the job's."""

    def __init__(self, fast: Runner, exact: Runner, card: Card, settings: Settings, calibration: Calibration) -> None:
        self._fast, self._exact, self.backend = fast, exact, fast.backend
        self._close_calls = partial(kind_of(card).close_calls, settings=settings, calibration=calibration)
        self.whole_questions = kind_of(card).windowed  # a close call may lie between two windows

    def run(self, shard: PendingShard, groups: Sequence[Group]) -> None:
        self._fast.run(shard, groups)
        close = []
        for number in dict.fromkeys(shard.owners[index] for group in groups for index in group):
            outputs = shard.outputs_of(number)
            if windows := self._close_calls(shard.prepared[number], outputs, shard.cutter.tokenizer, shard.threshold):
                close += [shard.owned[number][window] for window in windows]
                shard.rechecked.add(number)
        if close:
            self._exact.run(shard, list(group_windows(close, shard.lengths, self.backend.limits, len(close))))
