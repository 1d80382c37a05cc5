"""Every question with every run's answer, packed for the page's script. Only contexts are ever cut."""

import base64
import gzip
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...data.formats.columns import Schema, find_columns
from ...utils.errors import InputError
from ..aligned import AlignedRuns
from ..causes import CAUSES
from ..diagnoses import is_rare
from .errors import RunErrors

MOST_BYTES = 14_000_000  # of the packed records and contexts together
_LEAST_CHARACTERS = 80  # of a context that is cut; with less room, it is left out
_ABSENT, _UNSCORED, _RIGHT = -3, -2, -1  # in place of a cause's number
_SAVED = (
    "subset",
    "id",
    "question",
    "context",
    "answers",
    "is_impossible",
    "prediction",
)  # a saved list's first columns


class Packed(NamedTuple):
    """JSON, gzipped, in base64."""

    records: str
    contexts: str
    cut_contexts: int


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 6, mtime=0)).decode()


def pack(
    aligned: AlignedRuns,
    errors: list[RunErrors],
    slices: Mapping[str, np.ndarray],
    page: Mapping[str, Any],
) -> Packed:
    """Each field is a column over the questions. An answer is its number in `texts`. `page` is passed on as it is."""
    questions, texts, sets = aligned.questions, dict[str | None, int]({None: 0}), list(aligned.sets)
    keys = {key: number for number, key in enumerate(dict.fromkeys(question.context for question in questions))}
    set_numbers, cause_numbers = {name: n for n, name in enumerate(sets)}, {cause: n for n, cause in enumerate(CAUSES)}

    def run_columns(run: RunErrors) -> dict[str, Any]:
        member, states = run.member, np.full(len(questions), _ABSENT)
        states[member.rows] = np.where(np.isnan(member.f1[member.rows]), _UNSCORED, _RIGHT)
        return {
            "correct": [int(bool(r and r.correct)) for r in run.records],
            "scorer": [int(bool(r and r.scorer_correct)) for r in run.records],
            "labelled": [int(bool(r and r.judged_by == "label")) for r in run.records],
            "reason": [texts.setdefault(r.reason if r else None, len(texts)) for r in run.records],
            "label": member.label,
            "text": [texts.setdefault(text, len(texts)) for text in member.predictions.tolist()],
            "f1": np.nan_to_num(member.f1).round(4).tolist(),
            "state": [cause_numbers[c] if c else state for c, state in zip(run.causes, states.tolist(), strict=True)],
            "start": member.starts.tolist(),
            "cut": member.cut.astype(int).tolist(),
        }

    columns = {
        "set": [set_numbers[question.set] for question in questions],
        "id": [question.id for question in questions],
        "question": [question.question for question in questions],
        "gold": [[texts.setdefault(text, len(texts)) for text in q.answers] for q in questions],
        "context": [keys[question.context] for question in questions],
        "unanswerable": [int(question.unanswerable) for question in questions],
        "rare": [int(is_rare(question.answers)) for question in questions],
        "audit": [int(any(r and r.audit for r in own)) for own in zip(*(e.records for e in errors), strict=True)],
        "extra": [
            (_saved_name(name), [question.extra.get(name, "") for question in questions])
            for name in dict.fromkeys(name for question in questions for name in question.extra)
        ],
        "runs": [run_columns(run) for run in errors],
    }
    lists: dict[str, Any] = {"sets": sets, "causes": list(CAUSES.items()), "saved": _SAVED, "texts": list(texts)}
    # A label holds whatever space stands around a prediction, and JavaScript has other spaces than Python.
    lists["stripped"] = [(number, text.strip()) for text, number in texts.items() if text and text != text.strip()]
    records = _packed(
        columns | lists | {"slices": [(name, rows.tolist()) for name, rows in slices.items()]} | dict(page)
    )
    return Packed(records, *_contexts(aligned, list(keys), MOST_BYTES - len(records)))


def _saved_name(name: str) -> str:
    """An extra column's in a saved list, where it must not pass for the answer or for another of the first columns."""
    name = name.replace(", ", ",")  # or the whole file would be read as padded
    with suppress(InputError):
        if (found := find_columns((*_SAVED, name), Schema(holds="log"))) and found.extra:
            return name
    return f"extra {name}"


def _contexts(aligned: AlignedRuns, keys: list[str], room: int) -> tuple[str, int]:
    """Each as its text, where that starts, and its whole length. The longest are cut first, around a gold answer."""
    texts = [aligned.contexts[key] for key in keys]
    lengths = np.array([len(text) for text in texts])
    golds = {question.context: question.answers[0] for question in reversed(aligned.questions) if question.answers}
    characters = 4 * max(room, 0)  # prose packs to less than that
    while True:
        most = _longest_kept(lengths, characters)
        kept = []
        for key, text in zip(keys, texts, strict=True):
            start = max(0, min(text.find(golds.get(key, "")) - most // 2, len(text) - most)) if len(text) > most else 0
            kept.append((text[start : start + most], start, len(text)))
        packed = _packed(kept)
        if len(packed) <= room or not most:
            return packed, int((lengths > most).sum())
        characters = int(0.95 * np.minimum(lengths, most).sum() * max(room, 0) / len(packed))


def _longest_kept(lengths: np.ndarray, characters: int) -> int:
    """The greatest length to which contexts can be cut so that they have at most `characters` together."""
    if lengths.sum() <= characters:
        return int(lengths.max())
    most = bisect_right(range(int(lengths.max())), characters, key=lambda most: np.minimum(lengths, most).sum()) - 1
    return most if most >= _LEAST_CHARACTERS else 0
