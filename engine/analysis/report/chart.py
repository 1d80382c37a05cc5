"""A small chart in SVG. Its colours are the page's, so it follows dark mode, and names stand beside their marks."""

import math
from collections.abc import Sequence
from html import escape
from itertools import pairwise, product

from rich.cells import cell_len

from ..tables import printable

WIDTH, LINE = 420, 15
_LEFT, _RIGHT, _TOP, _BELOW = 46, 14, 26, 42
_CHARACTER = 6.9  # about the width of one
_NAME_CHARACTERS = 34

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right and bottom


def short_name(name: str, most: int = _NAME_CHARACTERS) -> str:
    """Its end stays, since that tells one reader's runs apart."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def round_ticks(low: float, high: float) -> list[float]:
    """About five round numbers that reach from `low` to `high` or beyond."""
    span = (high - low) or max(abs(low) / 10, 1)
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * size for size in (1, 2, 5, 10) if span / (unit * size) <= 6)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


class Chart:
    """The ticks set the ranges. With no `y_ticks`, y counts pixels from the top."""

    def __init__(
        self,
        x_title: str,
        x_ticks: Sequence[float],
        y_ticks: Sequence[float] = (),
        x_names: Sequence[str] = (),
        height: int = 300,
        y_title: str = "",
    ) -> None:
        self._xs, self._ys, self._height, self._left = x_ticks, y_ticks, height, _LEFT if y_ticks else 2 * _RIGHT
        self._bottom, self._right = height - _BELOW, WIDTH - 2 * _RIGHT
        self._parts: list[str] = []
        self._taken: list[Box] = []
        self._names: list[tuple[Point, str, int]] = []
        for tick, name in zip(x_ticks, x_names or [f"{tick:z,g}" for tick in x_ticks], strict=True):
            x = self.pixel((tick, 0))[0]
            self._line([(x, self._bottom), (x, self._bottom + 4)], "axis")
            self.text((x, self._bottom + 18), name, "middle", "tick")
        for tick in y_ticks:
            y = self.pixel((0, tick))[1]
            self._line([(self._left, y), (self._right, y)], "grid")
            self.text((self._left - 6, y + 4), f"{tick:z,g}", "end", "tick")
        self._line([(self._left, self._bottom), (self._right, self._bottom)], "axis")
        self.text(((self._left + self._right) / 2, height - 5), x_title, "middle", "tick")
        if y_ticks:
            self.text((1, 11), y_title, "start", "tick")

    def pixel(self, point: Point) -> Point:
        x, y = point
        across = self._left + (x - self._xs[0]) / (self._xs[-1] - self._xs[0]) * (self._right - self._left)
        if not self._ys:
            return across, y
        return across, self._bottom - (y - self._ys[0]) / (self._ys[-1] - self._ys[0]) * (self._bottom - _TOP)

    def text(self, at: Point, text: str, anchor: str = "start", style: str = "") -> None:
        """`at` is in pixels."""
        place = f'x="{at[0]:.1f}" y="{at[1]:.1f}" text-anchor="{anchor}"'
        self._parts.append(f'<text {place} class="{style}">{escape(text)}</text>')

    def _line(self, pixels: Sequence[Point], style: str) -> None:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
        self._parts.append(f'<polyline points="{points}" class="{style}"/>')

    def line(self, points: Sequence[Point], style: str) -> None:
        pixels = list(map(self.pixel, points))
        self._line(pixels, style)
        for (x0, y0), (x1, y1) in pairwise(pixels):
            steps = max(1, int(math.hypot(x1 - x0, y1 - y0) / 12))
            along = ((x0 + (x1 - x0) * n / steps, y0 + (y1 - y0) * n / steps) for n in range(steps))
            self._taken += [(x - 1, y - 1, x + 1, y + 1) for x, y in along]

    def dot(self, point: Point, colour: int, name: str = "", radius: float = 4.5) -> None:
        x, y = self.pixel(point)
        self._parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" class="c{colour}"/>')
        self._taken.append((x - radius, y - radius, x + radius, y + radius))
        if name:
            self._names.append(((x, y), short_name(name), colour))

    def svg(self) -> str:
        for (x, y), name, colour in self._names:
            left, top, right, bottom = box = self._place(x, y, _CHARACTER * cell_len(name))
            self._taken.append(box)
            nearest = min(max(x, left), right), min(max(y, top), bottom)
            if math.dist((x, y), nearest) > 10:
                self._line([(x, y), nearest], f"leader c{colour}")
            anchor, at = (
                ("start", left) if left > x else ("end", right) if right < x else ("middle", (left + right) / 2)
            )
            self.text((at, bottom - 4), name, anchor, f"name c{colour}")
        return f'<svg viewBox="0 0 {WIDTH} {self._height}" aria-hidden="true">{"".join(self._parts)}</svg>'

    def _place(self, x: float, y: float, width: float) -> Box:
        """The nearest box for a name that covers the least."""

        def cost(box: Box) -> float:
            left, top, right, bottom = box
            overlaps = ((min(right, r) - max(left, a), min(bottom, b) - max(top, t)) for a, t, r, b in self._taken)
            covered = sum(10 + across * down for across, down in overlaps if across > 0 and down > 0)
            return covered + math.dist((x, y), (min(max(x, left), right), (top + bottom) / 2))

        lefts = [min(max(left, self._left + 2), WIDTH - width) for left in (x + 8, x - 8 - width, x - width / 2)]
        tops = [top for row in range(-10, 11) if LINE <= (top := y + (row - 0.5) * LINE) <= self._bottom - LINE]
        return min(((left, top, left + width, top + LINE) for left, top in product(lefts, tops)), key=cost)
