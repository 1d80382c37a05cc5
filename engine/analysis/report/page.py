"""Puts the report together: the recommendation, tables, plots and the browser of errors."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import jinja2

from ...errors import InputError
from ...runs.finished import FinishedRun
from ...storage import whole_file
from .. import diagnoses
from ..panel import Panel
from ..tables import Cell, Table, shown
from . import mistakes, plots
from .verdict import Verdict, judge

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Section:
    table: Table
    figures: Sequence[plots.Plot] = ()


def write_report(
    runs: Sequence[FinishedRun], out: Path, tables: Path | None = None, notes: Sequence[str] = ()
) -> Verdict:
    """Write the HTML file `out`, and each table in every form into the folder `tables`."""
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} is not an HTML file. Give a name such as report.html.")
    if tables and tables.exists() and not tables.is_dir():
        raise InputError(f"--tables {tables} is a file. Give a folder.")
    panel = Panel(runs)
    verdict = judge(panel)
    sections = _sections(panel, verdict)
    exports = {name: text for section in sections for name, text in section.table.exports().items()}
    browsed, script = mistakes.choose_mistakes(panel), _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    page = environment.from_string(_asset("page.html")).render(
        sentences=verdict.sentences,
        notes=[*notes, *verdict.notes],
        sections=sections,
        mistakes=browsed,
        caps=mistakes,
        data=mistakes.script_json({"mistakes": browsed, "exports": exports}).decode(),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=metadata.version("qaeval"),
    )
    for path, text in (
        {out: page} | ({tables / name: text for name, text in exports.items()} if tables else {})
    ).items():
        with whole_file(path) as file:
            file.write(text.encode())
    return verdict


def _asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _sections(panel: Panel, verdict: Verdict) -> list[Section]:
    order = list(dict.fromkeys(e.label for e in (*(s.entrant for s in verdict.standings), *panel.entrants)))
    lengths, words, rarity = diagnoses.by_length(panel), diagnoses.by_words(panel), diagnoses.by_rarity(panel)
    words_note = "As the paper's Figure 4: words in question plus context, with each domain's questions pooled."
    rare_note = "As the paper's Table 5: rare where a gold answer has a character outside Python's string.printable."
    sections = [
        Section(verdict.table(), list(plots.speed_plot(verdict.standings))),
        Section(diagnoses.scores_table(panel, "f1")),
        Section(diagnoses.scores_table(panel, "em")),
        Section(diagnoses.length_table(lengths), list(plots.length_plot(lengths))),
        Section(
            diagnoses.slices_table(words, diagnoses.WORD_BINS, "F1 by words", words_note),
            list(plots.words_plots(words, order)),
        ),
        Section(
            diagnoses.slices_table(rarity, ["Normal", "Rare"], "F1 on rare answers", rare_note),
            list(plots.rarity_plots(rarity, order)),
        ),
        *map(Section, diagnoses.training_tables(panel)),
        Section(_runs_table(panel)),
    ]
    return [section for section in sections if section.table.rows]


def _runs_table(panel: Panel) -> Table:
    rows: list[list[Cell]] = []
    for entrant in panel.entrants:
        how: list[Cell] = ["predicted elsewhere", None, None, None, None]
        if r := entrant.results:
            machine = r.hardware.get("gpu") or f"{r.hardware['cpu']}, {r.hardware['cores']} cores"
            changes = (
                ", no re-check" * (r.precision == "int8" and not r.recheck)
                + ", text restored" * r.settings.restore_text
            )
            how = [r.kind, r.source, f"{r.backend}, {r.precision}{changes}", machine, r.effective_length]
        rows.append([entrant.label, *how, sum(entry.questions for entry in entrant.run.results.sets.values())])
    return Table(["Run", "Kind", "Weights", "Ran with", "On", "Tokens", "Questions"], rows, 5, "Runs")
