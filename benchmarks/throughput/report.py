"""A benchmark's results as a table, and as a plot of speed against agreement."""

from collections.abc import Callable, Iterator
from pathlib import Path

from qaeval.engine.analysis.tables import Table

from .measure import BenchmarkResult, Entry

_FAITHFUL = 99.0

# qaeval's variant, the peers that it is held against, and which those are
_MATCHES: list[tuple[str, str, Callable[[Entry], bool]]] = [
    ("fp32", "fp32 peer", lambda peer: peer.variant in ("fp32", "examples")),
    ("int8", f"peer that keeps {_FAITHFUL:g}% of the answers", lambda peer: peer.same >= _FAITHFUL),
    ("int8", "transformers in fp32", lambda peer: str(peer) == "transformers fp32"),
    ("int8-alone", "int8 peer", lambda peer: peer.variant == "int8"),
    *((backend, "peer", lambda peer: True) for backend in ("tensorrt", "onnx", "torch")),
]


def ratios(result: BenchmarkResult) -> Iterator[tuple[Entry, str, Entry]]:
    """Each of qaeval's variants, with the fastest peer of each group that it is held against."""
    ours = {entry.variant: entry for entry in result.entries if entry.tool == "qaeval"}
    for variant, group, belongs in _MATCHES:
        peers = [entry for entry in result.entries if entry.tool != "qaeval" and belongs(entry)]
        if variant in ours and peers:
            yield ours[variant], group, max(peers, key=lambda peer: peer.rate)


def print_result(result: BenchmarkResult) -> None:
    print(
        f"\n{result.checkpoint} on {result.set} at length {result.length}: speed on {result.timed:,} questions, ",
        end="",
    )
    print(f"F1 and agreement on {result.compared:,}")
    rows = [
        [
            str(entry),
            f"{entry.setting.streams} x {entry.setting.batch_size}" if entry.setting.batch_size else "automatic",
            f"{entry.rate:.2f}",
            f"{min(entry.rates):.2f} to {max(entry.rates):.2f}",
            f"{entry.latency_ms:,.0f}",
            f"{entry.memory / 1e6:,.0f}" if entry.memory else "-",
            f"{entry.f1:.2f}",
            f"{entry.same:.1f}%",
        ]
        for entry in sorted(result.entries, key=lambda entry: entry.rate)
    ]
    print(Table(["Tool", "Streams x batch", "Q/s", "Spread", "One question, ms", "Peak MB", "F1", "Same"], rows).text())
    for who, reason in result.absent.items():
        print(f"{who} did not run: {reason}")
    for ours, group, peer in ratios(result):
        verdict = ", which wins" if peer.rate > ours.rate else ""
        print(f"{ours}: {ours.rate / peer.rate:.2f} times the fastest {group} ({peer}{verdict})")
    for precision, share in result.product_shares.items():
        print(f"qaeval's dense encoder products reach {share:.0%} of this machine's {precision} matrix-product rate")


def plot(results: list[BenchmarkResult], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4 * len(results)), layout="constrained")
    for result, axes in zip(results, figure.subplots(len(results), squeeze=False)[:, 0], strict=True):
        for entry in result.entries:
            spread = [[entry.rate - min(entry.rates)], [max(entry.rates) - entry.rate]]
            marker = "D" if entry.tool == "qaeval" else "o"
            axes.errorbar(entry.rate, entry.same, xerr=spread, fmt=marker, label=str(entry))
        axes.set(title=f"{result.checkpoint}, {result.set}", xlabel="Questions per second", xlim=0)
        axes.set(ylabel="Answers equal to fp32's (%)")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path)
