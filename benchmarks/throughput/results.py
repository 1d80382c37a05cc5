"""What a benchmark measured, as `bench.json` stores it."""

from statistics import fmean
from typing import Any

import msgspec

from .peers import Peer


class Setting(msgspec.Struct, frozen=True):
    streams: int = 1
    batch_size: int = 0  # 0 leaves it to the tool


class Entry(msgspec.Struct):
    tool: str
    variant: str
    setting: Setting
    f1: float
    same: float  # percent of the answers that equal fp32's
    rate: float  # the questions of all passes, over their seconds
    rates: list[float]  # of each pass
    latencies_ms: list[float] = []  # of each question that was asked alone
    memory: int | None = None  # the peak of the timed passes, in bytes

    @property
    def peer(self) -> Peer:
        return Peer(self.tool, self.variant)

    @property
    def latency_ms(self) -> float:
        return fmean(self.latencies_ms)

    def __str__(self) -> str:
        return str(self.peer)


class BenchmarkResult(msgspec.Struct):
    case: str  # plain, examples, long or large
    checkpoint: str
    generative: bool
    set: str
    length: int
    timed: int  # questions, in all passes together
    compared: int
    entries: list[Entry]
    absent: dict[str, str]  # who did not run, and why
    minutes: dict[str, float] = {}  # of each phase


class BenchmarkRun(msgspec.Struct):
    hardware: dict[str, Any]
    minutes: float = 0.0  # of the whole run, without the checkpoints' downloads
    results: list[BenchmarkResult] = []
    runs: list[dict[str, Any]] = []  # of `qaeval run` itself
    absent: dict[str, str] = {}  # checkpoints that could not be had, and why
