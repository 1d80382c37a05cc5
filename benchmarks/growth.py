"""Time and memory of whole commands, at a usual size and at ten times that, in each direction that data can grow."""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from qaeval.engine.analysis.tables import Cell, Table
from qaeval.engine.utils.errors import RunError

from .common import launch

USUAL = {"questions": 2000, "sets": 200, "context words": 2000, "gold answers": 100, "columns": 50, "runs": 4}
_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"


def write_data(folder: Path, size: dict[str, int]) -> None:
    """One flat file and its predictions. Ten questions share a context."""
    words, predictions = random.Random(0), {}
    with (folder / "data.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "subset", "question", "context", "answers", *(f"x{n}" for n in range(size["columns"]))])
        for number in range(size["questions"]):
            if number % 10 == 0:
                context = " ".join(f"w{words.randrange(5000)}" for _ in range(size["context words"]))
            answers = json.dumps([f"w{words.randrange(5000)} w{n}" for n in range(size["gold answers"])])
            subset = f"s{number % size['sets']}"
            writer.writerow([number, subset, f"Which is word {number}?", context, answers, *["1"] * size["columns"]])
            predictions[number] = f"w{words.randrange(5000)} w0"
    (folder / "predictions.json").write_text(json.dumps(predictions))


def command(folder: Path, *arguments: str) -> tuple[float, float]:
    """Its CPU seconds, which other load on the machine moves little, and its peak memory in MB."""
    call = [sys.executable, "-c", f"{_PEAK}; from qaeval.cli import main; main()", *arguments]
    environment = os.environ | {"QAEVAL_HOME": str(folder / "workspace")}
    before = os.times()
    done = subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    if done.returncode:
        raise RunError(done.stderr)
    return seconds, int(done.stdout.partition("VmHWM:")[2].split()[0]) / 1000


def measure_size(size: dict[str, int]) -> dict[str, tuple[float, float]]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_data(folder, size)
        found = {
            "score": command(
                folder, "score", "--data", "data.csv", "--predictions", "predictions.json", "--out", "runs/0"
            )
        }
        for number in range(1, size["runs"]):
            shutil.copytree(folder / "runs/0", folder / f"runs/{number}")
        found["check"] = command(folder, "check", "runs/0", "--baseline", "runs/1")
        found["compare"] = command(folder, "compare", "runs/0", "runs/1")
        return found | {"report": command(folder, "report", "runs")}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    small = {"questions": 2000, "sets": 1, "context words": 100, "gold answers": 1, "columns": 0, "runs": 2}
    rows: list[list[Cell]] = []
    for names in [["sets", "questions"], *([name] for name in USUAL if name != "questions")]:
        usual, tenfold = (measure_size(small | {name: times * USUAL[name] for name in names}) for times in (1, 10))
        for name, (seconds, memory) in usual.items():
            direction = " and ".join(f"{USUAL[grown]:,} {grown}" for grown in names)
            rows.append(
                [direction, name, seconds, tenfold[name][0] / seconds, round(memory), tenfold[name][1] / memory]
            )
    print(Table(["Usual size", "Command", "CPU seconds", "At ten times", "Peak MB", "At ten times"], rows, 2).text())


if __name__ == "__main__":
    launch(main)
