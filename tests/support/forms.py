"""The same few questions in every format that users bring."""

import csv
import io
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet

from qaeval.engine.data.question import Question
from support.data import mrqa_lines

QUESTIONS = [
    Question("007", "Which agent; why?", 'Agent 007 said "no", twice.\nThen he left.', ("007", "Agent 007")),
    Question("b", "Which code?", " Its code is NA,\tin São Paulo – Brazil.", ("NA",)),
    Question("c", "The score?", "It ended 1-2, it's said.", ("1-2", "it's", "1.50")),
]
HEADER = ["id", "question", "context", "answers"]


def flat(questions=QUESTIONS, answers=list):
    return [dict(zip(HEADER, (q.id, q.text, q.context, answers(q.answers)), strict=True)) for q in questions]


def hub(answers):
    return {"text": list(answers), "answer_start": [-1] * len(answers)}


def grid(questions=QUESTIONS, answers=json.dumps, header=HEADER):
    return [header, *([q.id, q.text, q.context, answers(list(q.answers))] for q in questions)]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, formats=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    for cell, style in formats:
        book.active[cell].number_format = style
    book.save(content)
    return content.getvalue()


def parquet(records, schema=None, **options):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, schema), content, **options)
    return content.getvalue()


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", content)
    return packed.getvalue()


def squad(questions=QUESTIONS):
    qas = [[{"id": q.id, "question": q.text, "answers": [{"text": a} for a in q.answers]}] for q in questions]
    return {
        "data": [
            {
                "title": "T",
                "paragraphs": [{"context": q.context, "qas": qa} for q, qa in zip(questions, qas, strict=True)],
            }
        ]
    }


def clean_forms(questions=QUESTIONS):
    """Text, or bytes where the format has no encoding to vary."""
    return {
        "mrqa": mrqa_lines(questions, None),
        "squad": json.dumps(squad(questions), indent=1, ensure_ascii=False),
        "json": json.dumps(flat(questions), ensure_ascii=False),
        "jsonl": lines(flat(questions)),
        "csv": delimited(grid(questions)),
        "tsv": delimited(grid(questions), delimiter="\t"),
        "xlsx": workbook(grid(questions)),
        "parquet": parquet(flat(questions)),
    }
