"""The report of scored runs over whole sets: its size, and in Chromium the time to open it and to filter.

It also holds ten of the page's counts against the records. It needs the dev extra, and chromium on the PATH.
"""

import argparse
import os
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import sync_playwright

import qaeval
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data

from .common import launch, timed

_FILTER = """fragment => {
    const began = performance.now();
    history.replaceState(null, "", fragment);
    dispatchEvent(new Event("hashchange"));
    return [Number(document.getElementById("count").innerText.replace(/\\D/g, "")), performance.now() - began];
}"""
_MARK = """() => {
    const began = performance.now();
    document.querySelector("[data-key=r]").click();
    return performance.now() - began;
}"""


def perturbed(question: Question, chance: random.Random, right: float) -> str:
    """The gold answer, or a longer or shorter one, or other words of the context, or nothing."""
    gold, words = question.answers[0], question.context.split()
    if chance.random() < right:
        return gold
    start, other = question.context.find(gold), chance.randrange(len(words))
    longer = (
        question.context[max(0, start - chance.randint(4, 40)) : start + len(gold)] if start >= 0 else gold + " too"
    )
    return chance.choice([longer, gold.split()[-1], *[" ".join(words[other : other + chance.randint(1, 5)])] * 3, ""])


def expected_counts(runs: list[qaeval.Run], contexts: dict[str, str]) -> Iterator[tuple[str, int]]:
    first, second, *_ = frames = [run.to_pandas() for run in runs]
    last_set, anyone_right = first["set"].iloc[-1], sum(frame.correct > 0 for frame in frames) > 0
    text = first.id + "\n" + first.question + "\n" + first.answers.str.join("\n") + "\n" + first.prediction
    text += "\n" + first.id.map(contexts)
    filters: dict[str, Any] = {
        "run=0&show=errors": first.correct == 0,
        "run=1&show=right": second.correct > 0,
        f"run=0&show=missed&set={last_set}": (first.correct == 0) & (first.f1 == 0) & (first["set"] == last_set),
        "run=1&show=partly": (second.correct == 0) & (second.f1 > 0),
        "run=0&show=too_long": (first.cause == "too_long") & (first.correct == 0),
        "run=1&show=abstained": (second.cause == "abstained") & (second.correct == 0),
        "run=0&show=alone": (first.correct == 0) & anyone_right,
        "run=0&versus=1&show=wins": first.correct > second.correct,
        "run=0&versus=1&show=ties": first.correct == second.correct,
        "run=0&show=errors&search=king": (first.correct == 0) & text.str.lower().str.contains("king"),
    }
    return ((fragment, int(rows.sum())) for fragment, rows in filters.items())


def measure(runs: list[qaeval.Run], contexts: dict[str, str], path: Path) -> bool:
    """Whether every count is right. `contexts` are by question id."""
    seconds, expected = timed(qaeval.report, runs, path)[1], dict(expected_counts(runs, contexts))
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        opening = timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("article")))[1]
        found = {fragment: page.evaluate(_FILTER, f"#{fragment}") for fragment in expected}
        page.click("#start-audit")
        marking = page.evaluate(_MARK)
    right = sum(found[fragment][0] == count for fragment, count in expected.items())
    print(
        f"{len(runs)} runs of {len(runs[0].records):,} questions: written in {seconds:.1f} s, "
        f"{path.stat().st_size / 1e6:.1f} MB, opens in {opening:.2f} s, the slowest filter takes "
        f"{max(ms for _, ms in found.values()):.0f} ms, a mark {marking:.0f} ms, and {right} of "
        f"{len(expected)} counts equal the records'"
    )
    return right == len(expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    options, chance = parser.parse_args(), random.Random(0)
    questions = [question for source in load_data(DataRequest(options.data)).sets for question in source.questions()]
    with TemporaryDirectory() as scratch:
        os.environ["QAEVAL_HOME"] = scratch
        runs = [
            qaeval.score(
                {q.id: perturbed(q, chance, 0.7 - n / 40) for q in questions}, options.data or None, name=f"reader-{n}"
            )
            for n in range(10)
        ]
        contexts = {question.id: question.context for question in questions}
        sys.exit(sum(not measure(some, contexts, Path(scratch, "report.html")) for some in (runs[:2], runs)))


if __name__ == "__main__":
    launch(main)
