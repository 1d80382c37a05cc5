"""Times a report of four large runs against reading their records, and gives its size."""

import argparse
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import qaeval
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import QuestionSet, load_data
from qaeval.engine.runs.finished import open_runs

from .common import launch, timed


def copies(source: QuestionSet, count: int) -> Iterator[Question]:
    """`count` questions. Each round through the set has ids and contexts of its own."""
    questions = list(source.questions())
    for number in range(count):
        turn, q = number // len(questions), questions[number % len(questions)]
        yield Question(f"{turn}-{q.id}", q.text, f"{q.context} ({turn})", q.answers)


def write_runs(sets: list[QuestionSet], count: int, folder: Path) -> list[Path]:
    """Four readers that are right 50 to 80% of the time, and else answer with a context's first words."""
    (folder / "data").mkdir()
    chance, total = random.Random(0), sum(source.count for source in sets)
    predictions: list[dict[str, str]] = [{} for _ in range(4)]
    for source in sets:
        with (folder / "data" / f"{source.name}.jsonl").open("w") as file:
            for q in copies(source, round(count * source.count / total)):
                print(
                    json.dumps(
                        {"context": q.context, "qas": [{"qid": q.id, "question": q.text, "answers": q.answers}]}
                    ),
                    file=file,
                )
                for number, held in enumerate(predictions):
                    held[q.id] = (
                        q.answers[0] if chance.random() < 0.5 + number / 10 else q.context[: chance.randint(5, 30)]
                    )
    for number, held in enumerate(predictions):
        qaeval.score(held, folder / "data", name=f"reader-{number}", out=folder / f"run-{number}")
    return sorted(folder.glob("run-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--questions", type=int, default=68_000)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        sets, page = load_data(DataRequest(options.data)).sets, Path(scratch, "report.html")
        os.environ["QAEVAL_HOME"] = scratch
        runs = open_runs(write_runs(sets, options.questions, Path(scratch)))

        count, reading = timed(lambda: sum(1 for run in runs for _ in run.records()))
        seconds = timed(qaeval.report, [run.path for run in runs], page)[1]  # with its imports
        print(f"{count:,} records are read in {reading:.2f} s, and their report is made in {seconds:.2f} s")
        print(f"{seconds / reading:.1f} times as long, for {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    launch(main)
