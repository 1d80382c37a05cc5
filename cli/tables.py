"""What the commands print to standard output."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from ..engine.analysis import tables as analysis
from ..engine.analysis.compare import Comparison, comparison_tables
from ..engine.artifacts.card import CARD_FILE, Card
from ..engine.artifacts.folder import ReaderFolder
from ..engine.artifacts.presets import PRESETS
from ..engine.data.catalog import OFFICIAL_FILES
from ..engine.runs.results import Averages, Results, Scores, SetScores
from ..engine.text.settings import QUESTION_TOKENS
from ..engine.utils.storage import read_document
from ..engine.utils.workspace import Workspace

_COUNTS = {
    "windowed": "read through several windows",
    "truncated": "lost the end of their context",
    "questions_cut": f"cut at {QUESTION_TOKENS} tokens",
    "blank_contexts": "had a blank context",
    "hit_cap": "reached --max-answer-tokens",
    "reused": "reused an answer, and are not timed",
}


def print_table(header: Sequence[str], *sections: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """No cell is ever cut or wrapped to fit the terminal, and none is read as markup."""
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(name, justify="left" if position < text_columns else "right")
    for rows in sections:
        for row in rows:
            table.add_row(*map(str, row))
        table.add_section()
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_tables(tables: Iterable[analysis.Table]) -> None:
    for table in tables:
        print_table(
            table.header, [list(map(analysis.shown, row)) for row in table.rows], text_columns=table.text_columns
        )
        print()


def print_lines(*lines: str) -> None:
    print(*map(analysis.printable, lines), sep="\n")


def print_comparison(comparison: Comparison) -> None:
    print_lines(f"First: {comparison.first}", f"Second: {comparison.second}", "")
    print_tables(comparison_tables(comparison))
    print_lines("Intervals resample whole contexts. Real means a Holm-adjusted p under 0.05.", *comparison.notes)


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def _score_cells(name: str, scores: SetScores, digits: int) -> list[str]:
    label = name + (" *" if scores.partial else "")
    return [label, f"{scores.questions:,}", _number(scores.em, digits), _number(scores.f1, digits)]


def _average_rows(averages: Averages, digits: int) -> list[list[str]]:
    return [
        [f"{label} average", f"{average.sets} of 6 sets", _number(average.em, digits), _number(average.f1, digits)]
        for label, average in (("In-domain", averages.in_domain), ("Out-of-domain", averages.out_of_domain))
        if average.sets
    ]


def _print_set_notes(sets: Mapping[str, SetScores]) -> None:
    if any(scores.partial for scores in sets.values()):
        print("* Part of the set: not comparable with published scores.")
    for name, scores in sets.items():
        if scores.missing:
            print(f"{name}: {scores.missing:,} questions have no prediction, and score 0.")
        if unscored := scores.questions - scores.scored:
            print(f"{name}: {unscored:,} questions have no gold answer, and are not scored.")


def print_scores(scores: Scores) -> None:
    rows = [_score_cells(name, entry, 6) for name, entry in scores.sets.items()]
    print_table(["Set", "Questions", "EM", "F1"], rows, _average_rows(scores.averages, 6))
    _print_set_notes(scores.sets)


def print_results(results: Results, folder: Path) -> None:
    length = str(results.length)
    if results.length != results.effective_length:
        length += f" ({results.effective_length:,} tokens)"
    name = results.reader + (" (UNTRAINED)" if results.untrained else "")
    restored = ", with text restored" * results.settings.restore_text
    print(f"\n{name} at length {length}, {results.backend} on {results.device} in {results.precision}{restored}")
    rows = [
        [
            *_score_cells(name, entry, 2),
            _number(entry.questions_per_s, 1),
            *(
                _number(ms, 0 if (ms or 0) >= 10 else 1)
                for ms in (entry.latency_ms.p50, entry.latency_ms.p95, entry.latency_ms.p99)
            ),
            _number(entry.mean_batch_size, 1),
        ]
        for name, entry in results.sets.items()
    ]
    header = ["Set", "Questions", "EM", "F1", "Q/s", "p50 ms", "p95 ms", "p99 ms", "Batch"]
    print_table(header, rows, _average_rows(results.averages, 2))
    _print_set_notes(results.sets)
    for set_name, entry in results.sets.items():
        for count, use in ((entry.seen_in_training, "train"), (entry.seen_in_dev, "choose the checkpoint of")):
            if count:
                print(f"! {set_name}: {count:,} questions were used to {use} this reader, so its scores read high.")
    totals = {text: sum(getattr(entry, count) for entry in results.sets.values()) for count, text in _COUNTS.items()}
    if any(totals.values()):
        print("Questions: " + "; ".join(f"{total:,} {text}" for text, total in totals.items() if total) + ".")
    if results.rechecked_share is not None:
        share, threshold = results.rechecked_share, results.recheck_threshold
        print(f"Checked again in fp32: {share:.1%} of the answers, as close calls (margin under {threshold:.2f}).")
    elif results.precision == "int8":
        print("Nothing was checked again in fp32, so some answers differ from that precision's.")
    setup = ", ".join(f"{step.replace('_', '-')} {seconds:.1f} s" for step, seconds in results.setup_seconds.items())
    print(f"Latency is a batch's. Not timed: {setup}.\nRun folder: {folder}")


def print_export(folder: ReaderFolder) -> None:
    card, graphs, parity = folder.card, folder.graphs, folder.graphs.parity
    print(
        f"{card.name}{' (UNTRAINED)' if card.untrained else ''}: {card.family} {card.kind}, "
        f"{folder.manifest.parameters / 1e6:,.0f} M parameters, up to {card.max_length:,} tokens, "
        f"for {graphs.target} in {graphs.precision}\n"
        f"Parity with transformers in fp32: at most {parity.max_error:.1e} off on {parity.inputs} inputs "
        f"({parity.tolerance} allowed)"
    )
    if int8 := graphs.calibration:
        print(
            f"int8 moves a margin by about {int8.error:.3f} on {int8.inputs} inputs, so answers with one under "
            f"{int8.threshold:.2f} are checked again in fp32. To use it: qaeval run --precision int8"
        )
    print(f"Reader folder: {folder.path}")


def print_training(folder: Path) -> None:
    card = read_document(folder / CARD_FILE, Card)
    assert card.training
    record = card.training
    f1 = "" if record.dev_f1 is None else f", dev F1 {record.dev_f1:.2f}"
    print(
        f"{card.name}: {sum(record.sets.values()):,} questions of {', '.join(record.sets)}; kept epoch "
        f"{record.kept_epoch} of {record.epochs}, after {record.updates:,} updates{f1}\n"
        f"Checkpoint: {folder}\nNext: qaeval export --reader {card.name}"
    )


def print_readers(workspace: Workspace) -> None:
    print_table(
        ["Preset", "Kind", "Backbone", "Parameters (M)", "Longest input"],
        [[name, p.kind, p.backbone, p.million_parameters, f"{p.max_length:,}"] for name, p in PRESETS.items()],
        text_columns=3,
    )
    if trained := workspace.trained():
        print(f"\nTrained in {workspace.home}:")
        print_table(["Reader", "Checkpoint"], trained.items(), text_columns=2)
    folders = [ReaderFolder.open(path) for path in workspace.readers().values()]
    print(f"\nExported in {workspace.home}:" + ("" if folders else " none. Run qaeval export."))
    if folders:
        rows = [
            [
                f.card.name,
                f.card.kind,
                f.card.source + (" (untrained)" if f.card.untrained else ""),
                f"{f.graphs.target} {f.graphs.precision}",
                f.path,
            ]
            for f in folders
        ]
        print_table(["Reader", "Kind", "Weights", "Target", "Folder"], rows, text_columns=5)


def print_official_files(workspace: Workspace) -> None:
    sections = [
        [
            [
                file.set,
                file.split,
                f"{file.domain}-domain".replace("out", "out-of"),
                f"{file.questions:,}",
                f"{file.bytes / 1e6:.1f}",
                "yes" if (workspace.downloads / file.relative_path).exists() else "no",
            ]
            for file in OFFICIAL_FILES
            if file.split == split
        ]
        for split in ("dev", "train")
    ]
    print_table(["Set", "Split", "Domain", "Questions", "MB", "Downloaded"], *sections, text_columns=3)
