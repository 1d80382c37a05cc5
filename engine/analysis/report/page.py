"""Puts the report together: the decision, the sections and the browser of questions."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from ...runs.finished import FinishedRun
from ...scoring.metrics import Metric
from ...scoring.verdicts import Verdicts
from ...utils.storage import atomic_write
from ...utils.version import __version__
from .. import diagnoses
from ..aligned import AlignedRuns, Rows
from ..tables import Table, shown
from . import browser, outputs, review
from .decision import LOW_F1, Decision, decide
from .errors import agreed_rows, read_errors
from .ranking import Ranking, rank_runs
from .sections import sections
from .thresholds import abstentions

_HERE = Path(__file__).parent
# They become one script, so that one hash in the page's policy covers them.
_SCRIPTS = ("page.text.js", "page.marks.js", "page.review.js", "page.list.js", "page.threshold.js", "page.js")


class Findings(NamedTuple):
    decision: Decision
    ranking: Ranking
    audit: review.Audit
    table: Table  # the ranking, or a race that stopped early


def write_report(
    runs: Sequence[FinishedRun],
    out: Path,
    tables: Path | None = None,
    notes: Sequence[str] = (),
    columns: Sequence[str] = (),
    metric: Metric = "correct",
    verdicts: Verdicts | None = None,
    inputs: Sequence[Path] = (),
) -> Findings:
    """Write the HTML file `out`, and each table in every form into the folder `tables`.

    `verdicts` are those that the runs were judged by. None of the files `inputs` is replaced.
    """
    outputs.require_report_place(out, tables, inputs)
    aligned, verdicts = AlignedRuns(runs, metric), verdicts or Verdicts()
    slices = {f"{c} = {value}": rows for c in columns for value, rows in aligned.slices(c, aligned.sets).items()}
    ranking, errors, word_bins = rank_runs(aligned, metric), read_errors(aligned), diagnoses.word_bins(aligned)
    decision = decide(aligned, ranking, _parts(aligned, ranking.rows, slices, word_bins), errors)
    agreed, pool = agreed_rows(aligned, errors), review.pool(aligned, ranking)
    audit, abstaining = review.audit(errors, pool), abstentions(errors, metric, verdicts)
    parts = sections(aligned, ranking, errors, agreed, columns, audit.table(), abstaining, word_bins)
    exports: dict[str, str] = {}
    for number, section in enumerate(parts):
        exports |= (own := section.table.exports(taken=exports))
        parts[number] = replace(section, files=list(own))
        if tables:
            for name, text in own.items():
                outputs.require_table_place(tables / name, text, section.table.text_columns, inputs)
    for_script = {
        "metric": metric,
        "lowF1": LOW_F1,
        "exports": exports,
        "agreed": agreed,
        "first": aligned.members.index(decision.chosen.member) if decision.chosen else 0,
        "lookUps": [run.look_up for run in abstaining],
        "review": review.for_page(aligned, ranking, decision, errors, pool, verdicts.labels.all),
    }
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    page = environment.from_string(_asset("page.html")).render(
        decision=decision,
        notes=[*notes, *ranking.notes],
        sections=[section for section in parts if section.shown],
        packed=browser.pack(aligned, errors, slices, for_script),
        metric=metric,
        reviewable=bool(pool),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    files = {out: page} | ({tables / name: text for name, text in exports.items()} if tables else {})
    for path, text in files.items():
        with atomic_write(path) as file:
            file.write(text.encode())
    return Findings(decision, ranking, audit, parts[0].table if ranking.ranked_runs else ranking.table())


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
