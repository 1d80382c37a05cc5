"""Puts the report together: the recommendation, tables, plots and the browser of errors."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ...runs.finished import FinishedRun
from ...runs.results import TimedScores
from ...types import QUANTIZED
from ...utils.errors import InputError
from ...utils.storage import atomic_write
from ...utils.version import __version__
from .. import diagnoses
from ..aligned import AlignedRuns
from ..tables import Cell, Table, shown
from . import error_browser, plots
from .ranking import Ranking, rank_runs

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Section:
    table: Table
    figures: Sequence[plots.Plot] = ()


def write_report(
    runs: Sequence[FinishedRun],
    out: Path,
    tables: Path | None = None,
    notes: Sequence[str] = (),
    columns: Sequence[str] = (),
) -> Ranking:
    """Write the HTML file `out`, and each table in every form into the folder `tables`."""
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} is not an HTML file. Give a name such as report.html.")
    if tables and tables.exists() and not tables.is_dir():
        raise InputError(f"--tables {tables} is a file. Give a folder.")
    aligned = AlignedRuns(runs)
    sliced = [diagnoses.column_table(aligned, column) for column in columns]
    ranking = rank_runs(aligned)
    sections = _sections(aligned, ranking, sliced)
    exports = {name: text for section in sections for name, text in section.table.exports().items()}
    browsed, script = error_browser.choose_errors(aligned), _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    page = environment.from_string(_asset("page.html")).render(
        sentences=ranking.sentences,
        notes=[*notes, *ranking.notes],
        sections=sections,
        errors=browsed,
        caps=error_browser,
        data=error_browser.script_json({"errors": browsed, "exports": exports}).decode(),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    for path, text in (
        {out: page} | ({tables / name: text for name, text in exports.items()} if tables else {})
    ).items():
        with atomic_write(path) as file:
            file.write(text.encode())
    return ranking


def _asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _sections(aligned: AlignedRuns, ranking: Ranking, sliced: list[Table]) -> list[Section]:
    order = list(dict.fromkeys(e.label for e in (*(s.member for s in ranking.ranked_runs), *aligned.members)))
    lengths, words, rarity = diagnoses.by_length(aligned), diagnoses.by_words(aligned), diagnoses.by_rarity(aligned)
    words_note = "As the paper's Figure 4: words in question plus context, with each domain's questions pooled."
    rare_note = "As the paper's Table 5: rare where a gold answer has a character outside Python's string.printable."
    sections = [
        Section(ranking.table(), list(plots.speed_plot(ranking.ranked_runs))),
        Section(diagnoses.scores_table(aligned, "f1")),
        Section(diagnoses.scores_table(aligned, "em")),
        Section(diagnoses.figures_table(aligned)),
        *map(Section, sliced),
        Section(diagnoses.length_table(lengths), list(plots.length_plot(lengths))),
        Section(
            diagnoses.slices_table(words, diagnoses.WORD_BINS, "F1 by words", words_note),
            list(plots.words_plots(words, order)),
        ),
        Section(
            diagnoses.slices_table(rarity, ["Normal", "Rare"], "F1 on rare answers", rare_note),
            list(plots.rarity_plots(rarity, order)),
        ),
        *map(Section, diagnoses.training_tables(aligned)),
        Section(_runs_table(aligned)),
    ]
    return [section for section in sections if section.table.rows]


def _runs_table(aligned: AlignedRuns) -> Table:
    rows: list[list[Cell]] = []
    for member in aligned.members:
        made = "Python function" if isinstance(member.run.results, TimedScores) else "predicted elsewhere"
        how: list[Cell] = [made, None, None, None, None]
        if r := member.results:
            machine = r.hardware.get("gpu") or f"{r.hardware['cpu']}, {r.hardware['cores']} cores"
            changes = (
                ", no re-check" * (r.precision in QUANTIZED and not r.recheck)
                + ", text restored" * r.settings.restore_text
            )
            how = [r.kind, r.source, f"{r.backend}, {r.precision}{changes}", machine, r.effective_length]
        rows.append([member.label, *how, sum(entry.questions for entry in member.run.results.sets.values())])
    return Table(["Run", "Kind", "Weights", "Ran with", "On", "Tokens", "Questions"], rows, 5, "Runs")
