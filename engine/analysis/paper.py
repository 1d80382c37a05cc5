"""The paper's F1 for each set, and which of a run's figures may stand beside it.

`paper_f1.csv` holds Tables 10 to 12 of Man Luo, Kazuma Hashimoto, Semih Yavuz, Zhiwei Liu, Chitta Baral and Yingbo
Zhou (2022), "Choose Your QA Model Wisely: A Systematic Study of Generative and Extractive Readers for Question
Answering".
"""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..artifacts.presets import ANSWER_TOKENS, BATCH_SIZE, EPOCHS, LEARNING_RATE, PRESETS
from ..data.catalog import DOMAINS, official_files
from ..runs.results import Results
from ..text.template import SPAN_TEMPLATE, TRAINED_TEMPLATE


@cache
def published() -> dict[tuple[str, str, str], dict[str, float]]:
    """By preset, training and length as the paper names them: each set's F1, and its two averages."""
    rows = csv.DictReader(Path(__file__).with_name("paper_f1.csv").read_text().splitlines())
    keyed = {(row.pop("reader"), row.pop("training"), row.pop("length")): row for row in rows}
    return {key: {name: float(f1) for name, f1 in row.items()} for key, row in keyed.items()}


def _row(results: Results, training: str) -> dict[str, float]:
    """Of the sets that ran whole, if the reader is one of the paper's and was trained and run as there."""
    record, settings = results.training, results.settings
    if not (record and settings and record.official) or record.earlier or record.lora or settings.restore_text:
        return {}
    if (record.epochs, record.lr, record.batch_size) != (EPOCHS, LEARNING_RATE, BATCH_SIZE):
        return {}
    generated = settings.template == TRAINED_TEMPLATE and settings.max_answer_tokens == ANSWER_TOKENS
    if not (settings.template == SPAN_TEMPLATE if settings.span_score else generated):  # the paper has no cap on spans
        return {}
    listed = official_files("dev")
    whole = [n for n, s in results.sets.items() if n in listed and (s.official or s.scored == listed[n].questions)]
    for name, preset in PRESETS.items():
        # The paper repeats a row at lengths past a reader's limit, so the first length that fits is the one.
        lengths = {preset.max_length: "full", min(1024, preset.max_length): "1024", 512: "512"}
        if (preset.kind, preset.backbone) == (results.kind, results.source) and results.effective_length in lengths:
            row = published()[name, training, lengths[results.effective_length]]
            return {set_name: row[set_name] for set_name in whole}
    return {}


def paper_f1(results: Results) -> dict[str, float]:
    """By set. A single-task reader has a figure only for the set that it was trained on."""
    trained_on = set(results.training.sets) if results.training else set()
    if trained_on == set(official_files("train")):
        return _row(results, "multi")
    return {name: f1 for name, f1 in _row(results, "single").items() if trained_on == {name}}


def paper_single_task_f1(readers: Sequence[Results]) -> dict[str, float]:
    """By set, for one preset's single-task readers. Out of domain the paper has the best of all six."""
    found = {name: f1 for results in readers for name, f1 in paper_f1(results).items()}
    rows = [_row(results, "single") for results in readers]
    if len(readers) == len(official_files("train")):
        found |= {name: f1 for name, f1 in rows[0].items() if DOMAINS[name] == "out" and all(name in r for r in rows)}
    return found
