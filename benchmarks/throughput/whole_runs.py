"""Times `qaeval run` itself: all 12 sets on a GPU, and growth with length and with the number of questions."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from qaeval.engine.utils.workspace import Workspace

from ..common import timed
from .case import BenchmarkCase


def _qaeval(home: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "qaeval.cli", *arguments]
    done = subprocess.run(command, env=os.environ | {"QAEVAL_HOME": home}, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)  # it has said why
    return done.stdout


def _run(label: str, home: str, paths: list[str], *options: str) -> dict[str, Any]:
    data = [word for path in paths for word in ("--data", path)]
    output, seconds = timed(_qaeval, home, "run", "--json", "--fresh", *data, *options)
    sets = json.loads(output)["sets"].values()
    questions, answering = sum(entry["questions"] for entry in sets), sum(entry["seconds"] for entry in sets)
    print(f"{label}: {questions:,} questions of {len(sets)} sets in {answering:.1f} s, the command in {seconds:.1f} s")
    return {"run": label, "sets": len(sets), "questions": questions, "answering_s": answering, "command_s": seconds}


def cold_and_warm(paths: list[str], device: str) -> Iterator[dict[str, Any]]:
    """In a new workspace, so that the cold run derives its graphs and builds its plans."""
    with TemporaryDirectory() as home:
        _qaeval(home, "export", "--reader", "bart_e_ext", "--backbone", "facebook/bart-large-cnn")
        for state in ("cold", "warm"):
            yield _run(f"bart_e_ext at full length, {state}", home, paths, "--length", "full", "--device", device)


def growth(case: BenchmarkCase, paths: list[str]) -> Iterator[dict[str, Any]]:
    """With the workspace's own export. A length that the reader cuts to a shorter one of these is not repeated."""
    count, longest = -(-case.counts.timed // 3), case.checkpoint.card.max_length
    lengths = ["512", *(name for name, shorter in (("1024", 512), ("full", 1024)) if longest > shorter)]
    for length, questions in [*((length, count) for length in lengths), ("512", 10 * count)]:
        with TemporaryDirectory() as out:
            options = "--length", length, "--sample", str(questions), "--device", case.device, "--out", out
            label = f"{case.source} at length {length}"
            yield _run(label, str(Workspace().home), paths, "--checkpoint", case.source, *options)
