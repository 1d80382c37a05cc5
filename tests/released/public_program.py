"""Run as a script: a user's program, written against the public names of release 0.1. It prints what it finds."""

import hashlib
import json
import sys
from pathlib import Path

from qaeval.engine import Answer, InputError, QaevalError, Reader, RunError
from qaeval.export import export_reader
from qaeval.train import train_reader

FIELDS = "text confidence margin start end tokens windows truncated question_cut hit_cap rechecked"


def answers(reader):
    found = [*reader.answer_batch(iter(pairs)), reader.answer(*pairs[0])]
    assert all(isinstance(answer, Answer) for answer in found)
    return [[getattr(answer, field) for field in FIELDS.split()] for answer in found]


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except QaevalError as error:
        return [isinstance(error, InputError), isinstance(error, RunError), error.exit_code]


if __name__ == "__main__":
    out, pairs = Path(sys.argv[1]), json.loads(Path("pairs.json").read_text())
    trained = train_reader(
        "roberta",
        backbone=Path("roberta"),
        name=out.name,
        data=["train.jsonl"],
        sets=["Mine"],
        limit=8,
        dev=[Path("train.jsonl")],
        epochs=2,
        lr=1e-3,
        batch_size=4,
        seed=7,
        keep="last",
        device="cpu",
        precision="fp32",
        gradient_checkpointing=False,
        out=out / "trained",
        fresh=True,
    )
    span = export_reader(trained, out / "span", target="cpu", precision="fp32")
    generative = export_reader("bart-gen", str(out / "generative"))
    found = {
        "weights": hashlib.sha256((trained / "model.safetensors").read_bytes()).hexdigest(),
        "span": answers(Reader.load(span, length=200, overlap=32, span_score="prob", max_answer_tokens=9)),
        "generative": answers(Reader.load(generative, length="full", batch_size=3, restore_text=True)),
        "torch": answers(Reader.load(generative, backend="torch", device="cpu", template="{question} {context}")),
        "stored int8": answers(Reader.load("span-int8")),
        "stored int8 alone": answers(Reader.load("span-int8", recheck=False)),
        "stored generative": answers(Reader.load(folder="generative")),
        "refusals": [
            refusal(Reader.load, "bert"),
            refusal(Reader.load, span, length=1),
            refusal(export_reader, "./absent", out / "none"),
            refusal(train_reader, "roberta", epochs=0),
        ],
    }
    print(json.dumps(found))
