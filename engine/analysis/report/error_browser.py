"""Chooses the questions for the report's browser of errors, and gives them in the shape that its script reads."""

from itertools import chain, zip_longest
from typing import Any

import msgspec
import numpy as np

from ..aligned import AlignedRuns
from ..diagnoses import is_rare

MOST_QUESTIONS = 2000
MOST_MEGABYTES = 10


def script_json(value: object) -> bytes:
    """JSON that cannot end the script element which holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def choose_errors(aligned: AlignedRuns) -> dict[str, Any]:
    """Questions that some run misses: a seeded random draw that takes from each set in turn, up to the caps."""
    wrong = np.logical_or.reduce([member.em == 0 for member in aligned.members])
    random = np.random.default_rng(0)
    draws = [random.permutation(rows[wrong[rows]])[:MOST_QUESTIONS].tolist() for rows in aligned.sets.values()]
    chosen = [row for row in chain(*zip_longest(*draws)) if row is not None][:MOST_QUESTIONS]
    questions, contexts, room = [], {}, MOST_MEGABYTES * 1_000_000
    for row in chosen:
        record = aligned.questions[row]
        answers = [
            None
            if np.isnan(e.f1[row])
            else [
                e.predictions[row],
                round(float(e.f1[row]), 1),
                int(e.em[row] > 0),
                int(e.starts[row]),
                int(e.cut[row]),
            ]
            for e in aligned.members
        ]
        entry = {"set": record.set, "id": record.id, "text": record.question, "context": record.context}
        question = entry | {
            "gold": list(dict.fromkeys(record.answers)),
            "rare": is_rare(record.answers),
            "answers": answers,
        }
        context = aligned.contexts[record.context]
        size = len(script_json([question, "" if record.context in contexts else {record.context: context}]))
        if size <= room:
            room -= size
            questions.append(question)
            contexts[record.context] = context
    runs = [member.label for member in aligned.members]
    return {"runs": runs, "total": int(wrong.sum()), "questions": questions, "contexts": contexts}
