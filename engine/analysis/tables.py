"""A table, and its CSV, Markdown and LaTeX forms. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Cell = str | int | float | None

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
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def shown(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:z,.2f}" if isinstance(cell, float) else f"{cell:,}"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$@#!]|:(?=\S))", r"\\\1", text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1  # the others hold numbers
    title: str = ""
    note: str = ""

    def _lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(shown(cell)) for cell in row] for row in (self.header, *self.rows)]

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

    def exports(self) -> dict[str, str]:
        """Each form, by its file name."""
        stem = re.sub(r"\W+", "-", self.title.lower())
        return {f"{stem}.csv": self.csv(), f"{stem}.md": self.markdown(), f"{stem}.tex": self.latex()}
