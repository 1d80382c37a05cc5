"""Times a report of four large runs against reading their records, and gives its size."""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from qaeval.engine.data.question import Question
from qaeval.engine.data.sets import DataRequest, QuestionSet, load_data
from qaeval.engine.runs.finished import open_runs
from qaeval.engine.runs.predictions import score_predictions
from qaeval.engine.utils.workspace import Workspace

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
        (file_name := folder / f"reader-{number}.json").write_text(json.dumps(held))
        score_predictions(file_name, DataRequest([folder / "data"]), folder, folder / f"run-{number}")
    return sorted(folder.glob("run-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--questions", type=int, default=68_000)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        sets, page = load_data(DataRequest(options.data), Workspace().downloads).sets, Path(scratch, "report.html")
        runs = open_runs(write_runs(sets, options.questions, Path(scratch)))

        def report() -> None:
            """Its imports are timed too."""
            from qaeval.engine.analysis.report.page import write_report

            write_report(runs, page)

        count, reading = timed(lambda: sum(1 for run in runs for _ in run.records()))
        seconds = timed(report)[1]
        print(f"{count:,} records are read in {reading:.2f} s, and their report is made in {seconds:.2f} s")
        print(f"{seconds / reading:.1f} times as long, for {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    launch(main)
