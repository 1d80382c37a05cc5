"""The report's tables and plots, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import diagnoses
from ..aligned import AlignedRuns
from ..tables import Cell, Table
from . import plots
from .errors import RunErrors, agreed_table, causes_table, found_causes, passages_table
from .ranking import Ranking


@dataclass(frozen=True)
class Section:
    table: Table
    figures: Sequence[plots.Plot] = ()
    shown: bool = True  # else it says nothing, and is only written to --tables
    folded: bool = False  # it stands closed, at the end
    filters: Sequence[str] = ()  # for each row, where its counts open a run's questions
    link: tuple[str, str] | None = None  # a text, and the filter that it opens
    files: Sequence[str] = ()  # the names under which its table is saved

    @property
    def on_page(self) -> Table:
        return self.table.without_empty_columns()


def sections(
    aligned: AlignedRuns,
    ranking: Ranking,
    errors: list[RunErrors],
    agreed: list[int],
    sliced: list[Table],
    word_bins: np.ndarray,
) -> list[Section]:
    order = dict.fromkeys([*(run.member for run in ranking.ranked_runs), *aligned.members])
    colours = {member.label: min(rank, plots.COLOURS) for rank, member in enumerate(order)}
    runs, lengths = ranking.ranked_runs, diagnoses.by_length(aligned)
    words, rarity = diagnoses.by_words(aligned, word_bins), diagnoses.by_rarity(aligned)
    words_note = "As the paper's Figure 4: words in question plus context, with each domain's questions pooled."
    rare_note = "As the paper's Table 5: rare where a gold answer has a character outside Python's string.printable."
    by_set, several_lengths = diagnoses.scores_table(aligned, "f1"), any(len(own) > 1 for own in lengths.values())
    found = [
        Section(ranking.table(), [*plots.interval_plot(runs, colours), *plots.speed_plot(runs, colours)]),
        Section(by_set, shown=len(aligned.sets) > 1 or len(by_set.rows) > len(runs)),
        *map(Section, sliced),
        Section(causes_table(errors), filters=[*found_causes(errors), "errors"]),
        Section(_threshold_table(errors), list(plots.threshold_plots(errors, colours))),
        Section(passages_table(errors)),
        Section(diagnoses.figures_table(aligned)),
        Section(agreed_table(aligned, agreed), link=(f"Open all {len(agreed):,} with their contexts", "agreed")),
        Section(
            diagnoses.length_table(lengths),
            list(plots.length_plot(lengths, {id(member.results): colours[member.label] for member in order})),
            shown=several_lengths or any(member.cut.any() for member in aligned.members),
            folded=not several_lengths,
        ),
    ]
    details = [
        Section(diagnoses.scores_table(aligned, "em")),
        Section(
            diagnoses.slices_table(words, diagnoses.WORD_BINS, "F1 by words", words_note),
            list(plots.words_plots(words, colours)),
            shown=len(set(word_bins.tolist())) > 1,
        ),
        Section(
            diagnoses.slices_table(rarity, ["Normal", "Rare"], "F1 on rare answers", rare_note),
            shown=any(entry.counts[1] for entry in rarity),
        ),
        *map(Section, diagnoses.training_tables(aligned)),
        Section(_runs_table(aligned)),
    ]
    return [section for section in (*found, *(replace(s, folded=True) for s in details)) if section.table.rows]


def _threshold_table(errors: list[RunErrors]) -> Table:
    rows: list[list[Cell]] = [
        [run.member.label, *(None if np.isnan(value) else float(value) for value in figures)]
        for run in errors
        if run.curve
        for figures in [[column[run.curve.best()] for column in run.curve]]
    ]
    note = (
        "The threshold with the best F1 on the sets that have unanswerable questions. It was chosen on these very "
        "questions, so expect a lower F1 on new ones. qaeval threshold estimates how much lower."
    )
    return Table(["Run", "Threshold", "F1", "Precision", "Answered (%)"], rows, 1, "When to abstain", note)


def _runs_table(aligned: AlignedRuns) -> Table:
    rows: list[list[Cell]] = []
    for member in aligned.members:
        how: list[Cell] = [member.run.results.origin, None, None, None, None]
        if (r := member.results) and r.settings:
            machine = (
                r.hardware.get("gpu") or (r.hardware and f"{r.hardware['cpu']}, {r.hardware['cores']} cores") or None
            )
            changes = ", no re-check" * r.unchecked + ", text restored" * r.settings.restore_text
            how = [r.kind, r.source, f"{r.backend}, {r.precision}{changes}", machine, r.effective_length]
        rows.append([member.label, *how, sum(entry.questions for entry in member.sets.values())])
    return Table(["Run", "Kind", "Weights", "Ran with", "On", "Tokens", "Questions"], rows, 5, "Runs")
