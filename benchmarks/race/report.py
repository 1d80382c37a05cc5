"""A race's results as a table, and as a plot of speed against agreement."""

from collections.abc import Callable, Iterator
from pathlib import Path

from qaeval.cli.tables import print_table

from .heat import Entry, Heat

_FAITHFUL = 99.0

# qaeval's variant, the peers that it is held against, and which those are
_MATCHES: list[tuple[str, str, Callable[[Entry], bool]]] = [
    ("fp32", "fp32 peer", lambda peer: peer.variant in ("fp32", "examples")),
    ("int8", f"peer that keeps {_FAITHFUL:g}% of the answers", lambda peer: peer.same >= _FAITHFUL),
    ("int8", "transformers in fp32", lambda peer: str(peer) == "transformers fp32"),
    ("int8-alone", "int8 peer", lambda peer: peer.variant == "int8"),
    *((backend, "peer", lambda peer: True) for backend in ("tensorrt", "onnx", "torch")),
]


def ratios(heat: Heat) -> Iterator[tuple[Entry, str, Entry]]:
    """Each of qaeval's variants, with the fastest peer of each group that it is held against."""
    ours = {entry.variant: entry for entry in heat.entries if entry.tool == "qaeval"}
    for variant, group, belongs in _MATCHES:
        peers = [entry for entry in heat.entries if entry.tool != "qaeval" and belongs(entry)]
        if variant in ours and peers:
            yield ours[variant], group, max(peers, key=lambda peer: peer.rate)


def print_heat(heat: Heat) -> None:
    print(f"\n{heat.checkpoint} on {heat.set} at length {heat.length}: speed on {heat.timed:,} questions, ", end="")
    print(f"F1 and agreement on {heat.compared:,}")
    rows = [
        [
            entry,
            f"{entry.setting.streams} x {entry.setting.batch_size}" if entry.setting.batch_size else "automatic",
            f"{entry.rate:.2f}",
            f"{min(entry.rates):.2f} to {max(entry.rates):.2f}",
            f"{entry.latency_ms:,.0f}",
            f"{entry.memory / 1e6:,.0f}" if entry.memory else "-",
            f"{entry.f1:.2f}",
            f"{entry.same:.1f}%",
        ]
        for entry in sorted(heat.entries, key=lambda entry: entry.rate)
    ]
    print_table(["Tool", "Streams x batch", "Q/s", "Spread", "One question, ms", "Peak MB", "F1", "Same"], rows)
    for who, reason in heat.absent.items():
        print(f"{who} did not run: {reason}")
    for ours, group, peer in ratios(heat):
        verdict = ", which wins" if peer.rate > ours.rate else ""
        print(f"{ours}: {ours.rate / peer.rate:.2f} times the fastest {group} ({peer}{verdict})")
    for precision, share in heat.product_shares.items():
        print(f"qaeval's dense encoder products reach {share:.0%} of this machine's {precision} matrix-product rate")


def plot(heats: list[Heat], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4 * len(heats)), layout="constrained")
    for heat, axes in zip(heats, figure.subplots(len(heats), squeeze=False)[:, 0], strict=True):
        for entry in heat.entries:
            spread = [[entry.rate - min(entry.rates)], [max(entry.rates) - entry.rate]]
            marker = "D" if entry.tool == "qaeval" else "o"
            axes.errorbar(entry.rate, entry.same, xerr=spread, fmt=marker, label=str(entry))
        axes.set(title=f"{heat.checkpoint}, {heat.set}", xlabel="Questions per second", xlim=0)
        axes.set(ylabel="Answers equal to fp32's (%)")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path)
