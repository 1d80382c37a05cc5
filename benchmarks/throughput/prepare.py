"""Converts the checkpoint for each peer and finds the peer's best setting. Both are remembered."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from .case import BenchmarkCase, remembered
from .peers import EXAMPLES, Peer, require_runnable
from .pool import WorkerPool, in_parallel
from .results import Setting
from .tuning import climb, similar_lengths, usual_setting
from .worker import Worker

_UNPADDED_BATCH = 4


def _default_setting(who: Peer) -> Setting | None:
    """qaeval, and the example scripts, keep their defaults."""
    return Setting() if who.tool == "qaeval" else Setting(1, 8) if who == EXAMPLES else None


def _record(case: BenchmarkCase, who: Peer) -> Path:
    return case.record(who, "setting", case.slices[0])


def convert(case: BenchmarkCase, peers: list[Peer], pool: WorkerPool) -> None:
    """Tools convert side by side, as cores and memory allow. A peer with a remembered setting has its conversion."""
    for who in peers:
        with pool.unless_it_fails(who):
            require_runnable(who, case.generative, case.device)
    pending = [who for who in peers if who not in pool.absent and not _record(case, who).exists()]

    def convert_variants(tool: str) -> None:
        for who in pending:
            if who.tool == tool:
                with pool.unless_it_fails(who):
                    pool.worker(tool).convert(case.job(who))
        if tool == "qaeval" or pool.parallel_conversions == 1:  # where memory allows, a peer's process goes on to tune
            pool.worker(tool).close()

    in_parallel(convert_variants, dict.fromkeys(who.tool for who in pending), pool.parallel_conversions)


def _search(case: BenchmarkCase, who: Peer, worker: Worker, known: Setting | None) -> Setting:
    def seconds(setting: Setting, count: int) -> float:
        questions = similar_lengths(case.slices[0], count)
        trial = partial(worker.answer, case.job(who, setting.streams), questions, setting.batch_size)
        if case.device != "cpu":
            trial()  # as before a timed pass
        return trial().seconds[0]

    start = known or usual_setting(case.generative, case.device == "cpu")

    def whole_pass(setting: Setting) -> float:
        return worker.answer(case.job(who, setting.streams), case.slices[0], setting.batch_size).seconds[0]

    steps = climb(start, seconds, case.counts.trial, len(case.slices[0]), vary_streams=not known)
    # A trial's questions have similar lengths, so it flatters a large batch, which pads more in a real pass.
    flattered = case.device == "cpu" and steps[-1].batch_size > _UNPADDED_BATCH
    best = min(steps, key=whole_pass) if flattered and len(steps) > 1 else steps[-1]
    print(f"  {who} is fastest with {best.streams} x {best.batch_size} (streams x batch)", file=sys.stderr)
    return best


def tune(
    case: BenchmarkCase, peers: list[Peer], pool: WorkerPool, known: Mapping[Peer, Setting]
) -> dict[Peer, Setting]:
    """A setting that is `known` from another case keeps its streams, and the search for a batch size starts there."""
    settings = {}
    for tool in dict.fromkeys(who.tool for who in peers):
        for who in peers:
            if who.tool == tool and who not in pool.absent:
                with pool.unless_it_fails(who):
                    search = partial(_search, case, who, pool.worker(tool), known.get(who))
                    settings[who] = _default_setting(who) or remembered(_record(case, who), Setting, search)
        pool.worker(tool).close()
    return settings
