"""The report's tables and plots, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...scoring.metrics import Metric
from .. import diagnoses
from ..aligned import AlignedRuns
from ..tables import Cell, Table
from . import plots
from .errors import RunErrors, agreed_tables, causes_table, found_causes, passages_table
from .race import race_entries, race_table
from .ranking import Ranking
from .thresholds import Abstention, thresholds_table


@dataclass(frozen=True)
class Section:
    table: Table
    figures: Sequence[plots.Plot] = ()
    shown: bool = True  # else it says nothing, and is only written to --tables
    folded: bool = False  # it stands closed, at the end
    filters: Sequence[str] = ()  # for each row, where its counts open a run's questions
    link: tuple[str, str] | None = None  # a text, and the filter that it opens
    files: Sequence[str] = ()  # the names under which its table is saved
    excerpt: Table | None = None  # what the page shows of a long table
    look_up: bool = False  # it has the form that finds a threshold

    @property
    def on_page(self) -> Table:
        return (self.excerpt or self.table).without_empty_columns()


def sections(
    aligned: AlignedRuns,
    ranking: Ranking,
    errors: list[RunErrors],
    agreed: list[int],
    columns: Sequence[str],
    audit: Table,
    abstentions: list[Abstention],
    word_bins: np.ndarray,
) -> list[Section]:
    order = dict.fromkeys([*(run.member for run in ranking.ranked_runs), *aligned.members])
    colours = {member.label: min(rank, plots.COLOURS) for rank, member in enumerate(order)}
    runs, lengths = ranking.ranked_runs, diagnoses.by_length(aligned)
    words, rarity = diagnoses.by_words(aligned, word_bins), diagnoses.by_rarity(aligned)
    words_note = "As the paper's Figure 4: words in question plus context, with each domain's questions pooled."
    rare_note = "As the paper's Table 5: rare where a gold answer has a character outside Python's string.printable."
    metric, several_lengths = aligned.metric, any(len(own) > 1 for own in lengths.values())
    metrics: list[Metric] = list(dict.fromkeys([metric, "correct", "f1", "em"]))
    by_set, *other_scores = (diagnoses.scores_table(aligned, each) for each in metrics)
    to_check, excerpt = agreed_tables(aligned, agreed)
    checks = Section(to_check, link=(f"Open all {len(agreed):,} with their contexts", "agreed"), excerpt=excerpt)
    curves = list(plots.threshold_plots(abstentions, metric, colours))
    if any(member.run.results.stopped_early for member in aligned.members):
        # The other tables would set scores of different questions side by side.
        entries, sliced = race_entries(aligned), (diagnoses.column_table(aligned, name, metric) for name in columns)
        tables = [race_table(entries) if entries else ranking.table(), audit, *sliced]
        return [s for s in (*map(Section, tables), checks, Section(_runs_table(aligned), folded=True)) if s.table.rows]
    found = [
        Section(
            ranking.table(),
            [
                *plots.interval_plot(runs, metric, colours),
                *plots.speed_plot(runs, metric, colours),
                *plots.cost_plot(runs, metric, colours),
            ],
        ),
        Section(audit),
        Section(by_set, shown=len(aligned.sets) > 1 or len(by_set.rows) > len(runs)),
        *(Section(diagnoses.column_table(aligned, column, metric)) for column in columns),
        Section(causes_table(errors, metric), filters=[*found_causes(errors), "errors"]),
        Section(thresholds_table(abstentions, metric), curves, look_up=True),
        Section(passages_table(errors, metric)),
        Section(diagnoses.figures_table(aligned)),
        checks,
        Section(
            diagnoses.length_table(lengths),
            list(plots.length_plot(lengths, {id(member.results): colours[member.label] for member in order})),
            shown=several_lengths or any(member.cut.any() for member in aligned.members),
            folded=not several_lengths,
        ),
    ]
    details = [
        *map(Section, other_scores),
        *(Section(diagnoses.column_table(aligned, column, "f1")) for column in columns if metric != "f1"),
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
