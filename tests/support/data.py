"""Small data files, and the real ones where the environment names them."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

from qaeval.engine.data.file import read_questions
from qaeval.engine.data.sources import SAMPLE

REAL_DATA = os.environ.get("QAEVAL_DATA")  # read once: the tests themselves run without it
ROOT = Path(__file__).parents[2]


@cache
def sample_questions(name="*"):
    return [question for path in sorted(SAMPLE.glob(f"{name}.jsonl")) for _, question in read_questions(path)]


def mixed_questions():
    """Short, accented and long ones."""
    return sample_questions("short")[::6] + sample_questions("accents")[::5] + sample_questions("long")[::13]


def pairs(questions):
    return [(question.text, question.context) for question in questions]


def mrqa_lines(questions, name="Mine", split="dev"):
    lines = [{"header": {"dataset": name, "split": split}}] if name else []
    for q in questions:
        detected = [{"char_spans": [[start, end - 1]]} for start, end in q.spans]
        entry = {"qid": q.id, "question": q.text, "answers": list(q.answers), "detected_answers": detected}
        lines.append({"context": q.context, "qas": [entry]})
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def write_mrqa(path, questions, name="Mine", split="dev"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(mrqa_lines(questions, name, split), encoding="utf-8")
    return path


def read_records(run):
    return [json.loads(line) for line in (run / "records.jsonl").read_bytes().splitlines()]


def real_file(pattern):
    """A file in the folder that QAEVAL_DATA names, in one beside it, or in those of `../../qa`."""
    if not REAL_DATA:
        pytest.skip("needs real data: set QAEVAL_DATA to the folder of the MRQA dev files")
    folder = Path(REAL_DATA.split(os.pathsep)[0]).resolve()
    found = [*folder.glob(pattern), *folder.parent.glob(f"*/{pattern}"), *folder.parent.parent.glob(f"qa/*/{pattern}")]
    if not found:
        pytest.skip(f"needs {pattern} in or beside {folder}")
    return found[0]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path
