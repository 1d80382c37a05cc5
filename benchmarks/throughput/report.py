"""A benchmark's results as a table, and as a plot of speed against agreement."""

from pathlib import Path

from qaeval.engine.analysis.tables import Table

from .ratios import Ratio, latency_ratios, throughput_ratios
from .results import BenchmarkResult

_COLUMNS = ["Tool", "Streams x batch", "Q/s", "One question, ms", "Peak MB", "F1", "Same"]


def _sentence(ratio: Ratio, mode: str = "") -> str:
    spread = (
        f" ({ratio.spread[0]:.2f} to {ratio.spread[1]:.2f} by pass)" if ratio.ours.rates[1:] and ratio.spread else ""
    )
    verdict = ", which wins" if ratio.speedup < 1 else ""
    return f"{ratio.ours}{mode}: {ratio.speedup:.2f} times{spread} the fastest {ratio.group}: {ratio.peer}{verdict}"


def print_result(result: BenchmarkResult) -> None:
    counts = f"speed on {result.timed:,} questions, F1 and agreement on {result.compared:,}"
    if single := len(result.entries[0].latencies_ms):
        counts += f", mean latency on {single:,}"
    print(f"\n{result.checkpoint} on {result.set} at length {result.length}: {counts}")
    rows = [
        [
            str(entry),
            f"{entry.setting.streams} x {entry.setting.batch_size}" if entry.setting.batch_size else "automatic",
            f"{entry.rate:.2f}",
            f"{entry.latency_ms:,.0f}" if entry.latencies_ms else "-",
            f"{entry.memory / 1e6:,.0f}" if entry.memory else "-",
            f"{entry.f1:.2f}",
            f"{entry.same:.1f}%",
        ]
        for entry in sorted(result.entries, key=lambda entry: entry.rate)
    ]
    print(Table(_COLUMNS, rows).text())
    for who, reason in result.absent.items():
        print(f"{who} did not run: {reason}")
    for ratio in throughput_ratios(result):
        print(_sentence(ratio))
    for ratio in latency_ratios(result):
        print(_sentence(ratio, ", one question at a time"))
    if result.compared < 100:
        print(f"On {result.compared} questions, a peer that changes a few answers in 100 may keep them all by chance.")
    print("Minutes: " + ", ".join(f"{name} {value:.1f}" for name, value in result.minutes.items()), flush=True)


def plot(results: list[BenchmarkResult], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4 * len(results)), layout="constrained")
    for result, axes in zip(results, figure.subplots(len(results), squeeze=False)[:, 0], strict=True):
        for entry in result.entries:
            axes.plot(entry.rate, entry.same, "D" if entry.tool == "qaeval" else "o", label=str(entry))
        axes.set(title=f"{result.checkpoint}, {result.set}", xlabel="Questions per second", xlim=0)
        axes.set(ylabel="Answers equal to fp32's (%)")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path)
