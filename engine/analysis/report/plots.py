"""The report's plots, as SVG. Their legends are HTML, so that they wrap on a phone and no user's text is drawn."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..diagnoses import WORD_BINS, AtLength, Slices
from .ranking import CLOSE, RankedRun

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#444444")
_OTHER = "#aaaaaa"


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: str
    legend: list[tuple[str, str]]  # colour and label


def _axes(x: str, y: str = "F1") -> Any:
    figure = Figure(figsize=(4.8, 3.2))
    axes = figure.add_axes((0.13, 0.17, 0.8, 0.8), xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e4e4")
    return axes


def _finish(axes: Any, caption: str, labels: Sequence[str]) -> Plot:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": caption}):
        axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    if len(labels) > len(_COLOURS):
        caption += f" Only the best {len(_COLOURS)} of {len(labels)} are in colour or drawn; the table has all."
    return Plot(caption, "<svg" + text.getvalue().partition("<svg")[2], list(zip(_COLOURS, labels, strict=False)))


def speed_plot(ranked_runs: list[RankedRun]) -> Iterator[Plot]:
    if not any(entry.rate for entry in ranked_runs):
        return
    axes, best = _axes("Questions per second"), ranked_runs[0].f1
    axes.axhspan(best - CLOSE, best, color="#0072b2", alpha=0.1, linewidth=0)
    for rank, entry in enumerate(ranked_runs):
        if entry.rate:
            reach = (entry.interval[1] - entry.interval[0]) / 2 if entry.interval else 0
            colour = _COLOURS[rank] if rank < len(_COLOURS) else _OTHER
            axes.errorbar(entry.rate, entry.f1, reach, fmt="o", color=colour, capsize=3, zorder=3 + 1 / (1 + rank))
    axes.set_xlim(0, 1.1 * max(entry.rate or 0 for entry in ranked_runs))
    caption = f"F1 against speed. The band is {CLOSE:g} F1 under the best, and a bar is the interval of the gap to it."
    yield _finish(axes, caption, [entry.member.label + " (not timed)" * (not entry.rate) for entry in ranked_runs])


def length_plot(readers: dict[str, list[AtLength]]) -> Iterator[Plot]:
    lengths = sorted({run.results.effective_length for runs in readers.values() for run in runs})
    if len(lengths) < 2:
        return
    axes, names = _axes("Inference length in tokens"), sorted(readers, key=lambda n: -max(r.f1 for r in readers[n]))
    for name, colour in zip(names, _COLOURS, strict=False):
        places = [lengths.index(run.results.effective_length) for run in readers[name]]
        axes.plot(places, [run.f1 for run in readers[name]], "o-", color=colour)
    axes.set_xticks(range(len(lengths)), [f"{length:,}" for length in lengths])
    yield _finish(axes, "The average of all sets, by inference length.", names)


def _pools(slices: list[Slices], order: list[str]) -> Iterator[tuple[str, list[tuple[Slices, str]]]]:
    """Each pool's slices with their colours. `order` holds the runs' labels, the best first."""
    colours = dict(zip(order, _COLOURS, strict=False))
    for pool in dict.fromkeys(entry.pool for entry in slices):
        drawn = {entry.member.label: entry for entry in slices if entry.pool == pool}
        yield pool, [(drawn[label], colour) for label, colour in colours.items() if label in drawn]


def words_plots(slices: list[Slices], order: list[str]) -> Iterator[Plot]:
    for pool, entries in _pools(slices, order):
        axes = _axes("Words in question and context")
        for entry, colour in entries:
            places = [place for place, f1 in enumerate(entry.f1) if f1 is not None]
            axes.plot(places, [entry.f1[place] for place in places], "o-", color=colour)
        axes.set_xticks(range(len(WORD_BINS)), WORD_BINS, fontsize=8)
        yield _finish(axes, f"{pool}, by words.", order)


def rarity_plots(slices: list[Slices], order: list[str]) -> Iterator[Plot]:
    for pool, entries in _pools(slices, order):
        axes = _axes("Gold answer")
        for number, (entry, colour) in enumerate(entries):
            width = 0.8 / len(entries)
            parts = [part for part, f1 in enumerate(entry.f1) if f1 is not None]
            places = [part - 0.4 + (number + 0.5) * width for part in parts]
            axes.bar(places, [entry.f1[part] for part in parts], 0.9 * width, color=colour)
        axes.set_xticks((0, 1), ("Normal", "Rare"))
        yield _finish(axes, f"{pool}, by the answer's characters.", order)
