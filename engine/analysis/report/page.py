"""Puts the report together: the decision, the sections and the browser of questions."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
import numpy as np

from ...runs.finished import FinishedRun
from ...scoring.metrics import Metric
from ...utils.errors import InputError, flag
from ...utils.storage import atomic_write
from ...utils.version import __version__
from .. import diagnoses
from ..aligned import AlignedRuns, Rows
from ..tables import shown
from . import browser
from .decision import Decision, decide
from .errors import agreed_rows, read_errors
from .ranking import Ranking, rank_runs
from .sections import sections

_HERE = Path(__file__).parent


def write_report(
    runs: Sequence[FinishedRun],
    out: Path,
    tables: Path | None = None,
    notes: Sequence[str] = (),
    columns: Sequence[str] = (),
    metric: Metric = "correct",
) -> tuple[Decision, Ranking]:
    """Write the HTML file `out`, and each table in every form into the folder `tables`."""
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{flag('out', out)} is not an HTML file. Give a name such as report.html.")
    if tables and tables.exists() and not tables.is_dir():
        raise InputError(f"{flag('tables', tables)} is a file. Give a folder.")
    aligned = AlignedRuns(runs, metric)
    sliced = [diagnoses.column_table(aligned, column) for column in columns]
    ranking, errors, agreed = rank_runs(aligned), read_errors(aligned), agreed_rows(aligned)
    slices = {f"{c} = {value}": rows for c in columns for value, rows in aligned.slices(c, aligned.sets).items()}
    word_bins = diagnoses.word_bins(aligned)
    decision = decide(aligned, ranking, _parts(aligned, ranking.rows, slices, word_bins), errors)
    parts = sections(aligned, ranking, errors, agreed, sliced, word_bins)
    exports: dict[str, str] = {}
    for number, section in enumerate(parts):
        exports |= (own := section.table.exports(taken=exports))
        parts[number] = replace(section, files=list(own))
    first = aligned.members.index(decision.chosen.member) if decision.chosen else 0
    script = _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    page = environment.from_string(_asset("page.html")).render(
        decision=decision,
        notes=[*notes, *ranking.notes],
        sections=[section for section in parts if section.shown],
        packed=browser.pack(aligned, errors, agreed, slices, {"exports": exports, "first": first}),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    files = {out: page} | ({tables / name: text for name, text in exports.items()} if tables else {})
    for path, text in files.items():
        with atomic_write(path) as file:
            file.write(text.encode())
    return decision, ranking


def _asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _parts(
    aligned: AlignedRuns, rows: Rows, slices: Mapping[str, np.ndarray], word_bins: np.ndarray
) -> dict[str, np.ndarray]:
    """The groups of ranked questions in which a reader may be weak, each under the words that a sentence needs."""
    if not rows:
        return {}
    ranked = np.concatenate(list(rows.values()))
    unanswerable = np.array([question.unanswerable for question in aligned.questions])
    parts = {
        **rows,
        **{name: held[np.isin(held, ranked)] for name, held in slices.items()},
        "unanswerable questions": ranked[unanswerable[ranked]],
        "questions that have an answer": ranked[~unanswerable[ranked]],
        f"inputs of over {diagnoses.WORD_THRESHOLDS[1]} words": ranked[word_bins[ranked] > 1],
    }
    return {name: held for name, held in parts.items() if 0 < len(held) < len(ranked)}
