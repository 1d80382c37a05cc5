"""A table, and its forms: plain text, HTML, CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, starmap

from rich.cells import cell_len

from ..utils.errors import escape_controls

Cell = str | int | float | None

_CELL_CHARACTERS = 70
_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a CSV as UTF-8
_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its arguments
    "*": "{*}",
}


def printable(text: str) -> str:
    """On one line, with control characters spelled out: XML cannot hold them, and a terminal would obey them."""
    return escape_controls(" ".join(text.split()))


def shown(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:z,.2f}" if isinstance(cell, float) else f"{cell:,}"


def _html_text(text: str) -> str:
    """A notebook would take what stands between two dollar signs of one text node for a formula."""
    return html.escape(text).replace("$", "<span>$</span>")


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$@#!]|:(?=\S))", r"\\\1", text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1  # the others hold numbers
    title: str = ""
    note: str = ""
    totals: int = 0  # how many of the last rows stand apart from the others

    def without_empty_columns(self) -> "Table":
        kept = [n for n in range(len(self.header)) if n < self.text_columns or any(r[n] is not None for r in self.rows)]
        return replace(self, header=[self.header[n] for n in kept], rows=[[row[n] for n in kept] for row in self.rows])

    def _lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(shown(cell)) for cell in row] for row in (self.header, *self.rows)]

    def text(self) -> str:
        """No cell is cut or wrapped to fit a terminal."""
        lines = self._lines(str)
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def aligned(column: int, cell: str) -> str:
            space = " " * (widths[column] - cell_len(cell))
            return cell + space if column < self.text_columns else space + cell

        header, *rows = ("  ".join(starmap(aligned, enumerate(cells))).rstrip() for cells in lines)
        rule, body = "-" * (sum(widths) + 2 * len(widths) - 2), len(rows) - self.totals
        return "\n".join([header, rule, *rows[:body], *[rule] * bool(self.totals), *rows[body:]])

    def html(self) -> str:
        sides = ["left" if column < self.text_columns else "right" for column in range(len(self.header))]

        def row(cells: list[str], tag: str = "td") -> str:
            placed = (f'<{tag} style="text-align: {side}">{c}</{tag}>' for side, c in zip(sides, cells, strict=True))
            return f"<tr>{''.join(placed)}</tr>"

        header, *rows = self._lines(_html_text)
        return f"<table><thead>{row(header, 'th')}</thead><tbody>{''.join(map(row, rows))}</tbody></table>"

    def csv(self) -> str:
        def value(cell: Cell) -> Cell:
            if isinstance(cell, str):  # a spreadsheet runs what starts like a formula
                return re.sub(r"^(?=[=+@-])", "'", printable(cell))
            return round(cell, 6) if isinstance(cell, float) else cell

        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(value, row) for row in (self.header, *self.rows))
        return text.getvalue()

    def markdown(self) -> str:
        header, *rows = self._lines(markdown_text)
        rule = ["---" if column < self.text_columns else "--:" for column in range(len(header))]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))

    def latex(self) -> str:
        """For the booktabs package."""
        header, *rows = (
            " & ".join(cells) + r" \\" for cells in self._lines(lambda t: t.translate(str.maketrans(_LATEX)))
        )
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])

    def exports(self, taken: Container[str] = ()) -> dict[str, str]:
        """Each form, by a file name that is not `taken`."""
        name = re.sub(r"\W+", "-", self.title.lower())[:60]
        stems = (f"{name}-{number}" if number > 1 else name for number in count(1))
        stem = next(stem for stem in stems if f"{stem}.csv" not in taken)
        return {
            f"{stem}.csv": _BYTE_ORDER_MARK + self.csv(),
            f"{stem}.md": self.markdown(),
            f"{stem}.tex": self.latex(),
        }


class Displayed:
    """A result that shows as lines and tables: as text when printed, and as HTML in a notebook."""

    __slots__ = ()

    def _blocks(self) -> Sequence[str | Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return blocks_text(self._blocks())

    def _repr_html_(self) -> str:
        return "".join(
            b.html() if isinstance(b, Table) else f"<p>{_html_text(printable(b))}</p>" for b in self._blocks()
        )


def blocks_text(blocks: Iterable[str | Table]) -> str:
    """A blank line sets each table apart."""
    text = "\n".join(f"\n{block.text()}\n" if isinstance(block, Table) else printable(block) for block in blocks)
    return text.replace("\n\n\n", "\n\n").strip("\n")


def short_cell(value: object) -> str:
    text = "-" if value is None else printable(str(value))
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 3] + "..."


def shown_cost(cost: float | None) -> str | None:
    """With three significant digits at least."""
    if cost is None:
        return None
    return f"{cost:,.{max(2, 2 - math.floor(math.log10(cost))) if cost else 2}f}"
