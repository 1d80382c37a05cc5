"""Which peer each of qaeval's variants is held against, and by how much it leads or trails."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .peers import EXAMPLES, REFERENCE
from .results import BenchmarkResult, Entry

Group = tuple[str, Callable[[Entry], bool]]  # its name, and whether a peer belongs to it

_FAITHFUL: Group = ("peer that keeps 99% of fp32's answers", lambda peer: peer.same >= 99)
_ANY: Group = ("peer", lambda peer: True)
_ON_GPU = [(backend, _ANY) for backend in ("tensorrt", "onnx", "torch")]
_THROUGHPUT: list[tuple[str, Group]] = [
    ("int16", _FAITHFUL),
    ("int8", _FAITHFUL),
    ("fp32", ("fp32 peer", lambda peer: peer.variant == "fp32")),
    ("int8-alone", ("int8 peer", lambda peer: peer.variant == "int8")),
    ("int16", ("setting of transformers in fp32", lambda peer: peer.peer == REFERENCE)),
    *_ON_GPU,
]
_AGAINST_EXAMPLES: list[tuple[str, Group]] = [
    ("int16", ("peer with the defaults of its example scripts", lambda peer: peer.peer == EXAMPLES))
]
_LATENCY = [("int16", _FAITHFUL), *_ON_GPU]


class Ratio(NamedTuple):
    ours: Entry
    group: str
    peer: Entry  # the fastest of the group
    speedup: float  # below 1, the peer wins
    spread: tuple[float, float] | None = None  # the lowest and the highest speedup of a pass


def _matches(
    result: BenchmarkResult, table: list[tuple[str, Group]], speed: Callable[[Entry], float]
) -> Iterator[Ratio]:
    ours = {entry.variant: entry for entry in result.entries if entry.tool == "qaeval"}
    for variant, (group, belongs) in table:
        peers = [entry for entry in result.entries if entry.tool != "qaeval" and belongs(entry)]
        if variant in ours and peers:
            peer = max(peers, key=speed)
            yield Ratio(ours[variant], group, peer, speed(ours[variant]) / speed(peer))


def throughput_ratios(result: BenchmarkResult) -> Iterator[Ratio]:
    table = _AGAINST_EXAMPLES if result.case == "examples" else _THROUGHPUT
    for ratio in _matches(result, table, lambda entry: entry.rate):
        passes = [ours / peer for ours, peer in zip(ratio.ours.rates, ratio.peer.rates, strict=True)]
        yield ratio._replace(spread=(min(passes), max(passes)))


def latency_ratios(result: BenchmarkResult) -> Iterator[Ratio]:
    if all(entry.latencies_ms for entry in result.entries):
        yield from _matches(result, _LATENCY, lambda entry: 1 / entry.latency_ms)


def leaders(result: BenchmarkResult) -> list[Entry]:
    """The fastest peer of each group."""
    groups = ([e for e in result.entries if e.tool != "qaeval" and belongs(e)] for _, (_, belongs) in _THROUGHPUT)
    return [max(peers, key=lambda peer: peer.rate) for peers in groups if peers]
