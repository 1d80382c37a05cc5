"""The report's plots. A run has one colour in all of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...scoring.metrics import METRICS, Metric
from ..diagnoses import WORD_BINS, AtLength, Slices
from ..intervals import LEVEL
from .chart import LINE, WIDTH, Chart, Point, round_ticks, short_name
from .ranking import RankedRun, stated
from .thresholds import Abstention

COLOURS = 10  # as page.css has them. Further runs are grey, and get no lines.
_CURVE_POINTS = 120

Colours = Mapping[str, int]  # by label


class Plot(NamedTuple):
    caption: str
    svg: str


def interval_plot(runs: list[RankedRun], metric: Metric, colours: Colours) -> Iterator[Plot]:
    if len(runs) < 2 or not runs[1].interval:
        return
    ends, row = [end for run in runs[1:] for end in run.interval or ()], 2.8 * LINE
    ticks = round_ticks(min(0, *ends), max(0, *ends))
    chart = Chart(f"{METRICS[metric]}, against the best", ticks, height=int(row * len(runs)) + 50)
    for rank, run in enumerate(runs):
        y, colour = row * (rank + 0.8), colours[run.label]
        chart.text((0, y - 14), short_name(run.label, 42), style=f"name c{colour}")
        chart.text((WIDTH, y - 14), stated(metric, run.score), "end")
        chart.line([(0, y - 9), (0, y + 9)], "zero")
        if rank and run.interval:
            chart.line([(end, y) for end in run.interval], f"interval c{colour}")
        chart.dot((run.score - runs[0].score, y), colour)
    caption = f"Each run's gap to the best, with its {LEVEL:.0%} interval. A bar that reaches 0 may be chance."
    yield Plot(caption, chart.svg())


def speed_plot(runs: list[RankedRun], metric: Metric, colours: Colours) -> Iterator[Plot]:
    points = {run.label: (run.rate, run.score) for run in runs if run.rate}
    if len(points) < 2:
        return
    caption = (
        f"{METRICS[metric]} against speed. A run under the dashed frontier is both slower and lower than some other."
    )
    yield Plot(caption, _frontier_chart("Questions per second", points, 1, metric, colours))


def cost_plot(runs: list[RankedRun], metric: Metric, colours: Colours) -> Iterator[Plot]:
    points = {run.label: (run.price, run.score) for run in runs if run.price is not None}
    if len(points) < 2 or not any(run.cost for run in runs):
        return
    caption = (
        f"{METRICS[metric]} against cost. A run under the dashed frontier is both dearer and lower than some other."
    )
    yield Plot(
        f"{caption} A local model counts as free.",
        _frontier_chart("Cost of 1,000 questions", points, -1, metric, colours),
    )


def _frontier_chart(title: str, points: Mapping[str, Point], better: int, metric: Metric, colours: Colours) -> str:
    """`better` is 1 where more of what `title` names is better, and -1 where less is."""
    xs, scores = zip(*points.values(), strict=True)
    ticks = round_ticks(0, max(xs))
    chart = Chart(title, ticks, _score_ticks(scores), y_title=METRICS[metric])
    unbeaten = (
        p
        for p in points.values()
        if not any(q != p and better * (q[0] - p[0]) >= 0 and q[1] >= p[1] for q in points.values())
    )
    frontier = sorted(unbeaten, reverse=better < 0)
    starts = [ticks[0 if better > 0 else -1], *(x for x, _ in frontier)]
    corners = [(x, score) for start, (end, score) in zip(starts, frontier, strict=False) for x in (start, end)]
    chart.line(corners, "frontier")
    for label, point in points.items():
        chart.dot(point, colours[label], label, 5.5)
    return chart.svg()


def _score_ticks(scores: Sequence[float]) -> list[float]:
    margin = max(0.5, (max(scores) - min(scores)) / 10)
    return round_ticks(max(0, min(scores) - margin), min(100, max(scores) + margin))


def _lines(
    title: str, names: Sequence[str], lines: Mapping[str, Sequence[Point]], colours: Colours, caption: str
) -> Iterator[Plot]:
    """Over categories. There is no plot unless some line has two points."""
    drawn = {label: points for label, points in lines.items() if colours[label] < COLOURS and points}
    if not any(len({x for x, _ in points}) > 1 for points in drawn.values()):
        return
    chart = Chart(
        title, range(len(names)), _score_ticks([f1 for line in drawn.values() for _, f1 in line]), names, y_title="F1"
    )
    for label, points in drawn.items():
        chart.line(points, f"series c{colours[label]}")
        for point in points:
            chart.dot(point, colours[label], label * (point is points[-1]), 3.5)
    yield Plot(caption + f" Only the best {COLOURS} are drawn." * (len(lines) > COLOURS), chart.svg())


def length_plot(readers: dict[str, list[AtLength]], colours: Mapping[int, int]) -> Iterator[Plot]:
    """`colours` is by the id of a run's results. A reader takes that of its best run."""
    asked = {run.results.length for runs in readers.values() for run in runs}
    lengths = sorted(asked, key=lambda length: length if isinstance(length, int) else float("inf"))
    lines = {
        name: sorted((lengths.index(run.results.length), run.f1) for run in runs) for name, runs in readers.items()
    }
    own = {name: min(colours[id(run.results)] for run in runs) for name, runs in readers.items()}
    return _lines(
        "Inference length", list(map(str, lengths)), lines, own, "The average of all sets, by inference length."
    )


def words_plots(slices: list[Slices], colours: Colours) -> Iterator[Plot]:
    for pool in dict.fromkeys(entry.pool for entry in slices):
        lines = {
            entry.member.label: [(place, f1) for place, f1 in enumerate(entry.f1) if f1 is not None]
            for entry in slices
            if entry.pool == pool
        }
        yield from _lines("Words in question and context", WORD_BINS, lines, colours, f"{pool}, by words.")


def threshold_plots(abstentions: list[Abstention], metric: Metric, colours: Colours) -> Iterator[Plot]:
    """Readers' no-answer scores have scales of their own, so the axis is the share that a threshold answers."""
    curves = {run.label: run.curve for run in abstentions if colours[run.label] < COLOURS}
    if not curves:
        return
    captions = {
        ("score", METRICS[metric]): "The score as the threshold rises. Each dot is the best threshold, with its value.",
        ("precision", "Precision"): "Precision, the score among the answers given, as the threshold rises.",
    }
    for (figure, title), caption in captions.items():
        lines = {}
        for label, curve in curves.items():
            kept = np.unique([*np.linspace(1, len(curve.score) - 1, _CURVE_POINTS).astype(int), max(curve.best(), 1)])
            lines[label] = {int(n): (float(curve.coverage[n]), float(getattr(curve, figure)[n])) for n in kept}
        ticks = _score_ticks([value for line in lines.values() for _, value in line.values()])
        chart = Chart("Questions answered (%)", range(0, 101, 20), ticks, y_title=title)
        for label, line in lines.items():
            chart.line(list(line.values()), f"series c{colours[label]}")
            best = max(curves[label].best(), 1)
            chart.dot(line[best], colours[label], f"{label} at {curves[label].thresholds[best]:.3g}")
        yield Plot(caption, chart.svg())
