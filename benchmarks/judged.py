"""How often the rules of `correct` agree with people, and the fit of their weights.

Each line of a file is a JSON object with `question`, `answers`, `prediction`, `correct` and, if known, `system`.
"""

import argparse
import gzip
import json
import re
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qaeval.engine.scoring.correct import judge_by_rules, weights
from qaeval.engine.scoring.correct.matching import Features
from qaeval.engine.scoring.correct.verdicts import Verdict, examine
from qaeval.engine.scoring.official import ScoringRule

SETS = {"EVOUNA": "evouna_nq", "NQ301": "nq301", "Answer Equivalence": "ae_train"}
PENALTY = 1.0  # on the squares of the weights
HEADER = '''"""The weights of `Features`, written by `python -m benchmarks.judged FOLDER --fit`.

They are fitted on people's judgments in EVOUNA (Wang et al., 2023), NQ301 (Kamalloo et al., 2023) and Answer
Equivalence (Bulian et al., 2022).
"""
'''


class Judged(NamedTuple):
    question: str  # its words alone, so that two sets spell it alike
    system: str
    correct: bool  # by people
    outcome: Verdict | Features

    @property
    def held_out(self) -> bool:
        """The rules were written with only the other half of the questions in view."""
        return zlib.crc32(self.question.encode()) % 2 == 1

    def verdict(self, fitted: tuple[float, ...]) -> bool:
        return self.outcome.correct if isinstance(self.outcome, Verdict) else self.outcome.log_odds(fitted) > 0


def read_rows(folder: Path, name: str) -> list[dict]:
    with gzip.open(folder / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def examined(rows: list[dict]) -> list[Judged]:
    return [
        Judged(
            " ".join(re.findall(r"\w+", row["question"].lower())),
            row.get("system", ""),
            bool(row["correct"]),
            examine(row["question"], row["answers"], row["prediction"]),
        )
        for row in rows
    ]


def fit(rows: list[Judged]) -> tuple[float, ...]:
    """Logistic regression by Newton's method, on the partial matches."""
    partial = [row for row in rows if isinstance(row.outcome, Features)]
    x, y = np.array([row.outcome for row in partial], float), np.array([row.correct for row in partial])
    fitted = np.zeros(x.shape[1])
    for _ in range(25):
        p = 1 / (1 + np.exp(-x @ fitted))
        hessian = (x.T * p * (1 - p)) @ x + PENALTY * np.eye(len(fitted))
        fitted -= np.linalg.solve(hessian, x.T @ (p - y) + PENALTY * fitted)
    return tuple(fitted.round(2).tolist())


def fit_without(name: str, sets: dict[str, list[Judged]]) -> tuple[float, ...]:
    """On the other sets, less the questions that they share with this one."""
    shared = {row.question for row in sets[name]}
    return fit([row for other, rows in sets.items() if other != name for row in rows if row.question not in shared])


def agreement(rows: list[Judged], fitted: tuple[float, ...]) -> float:
    return 100 * sum(row.verdict(fitted) == row.correct for row in rows) / len(rows)


def official_agreement(rows: list[dict]) -> np.ndarray:
    scores = np.array([ScoringRule().score(row["prediction"], row["answers"])[1:] for row in rows])
    return 100 * ((scores >= 50) == np.array([[bool(row["correct"])] for row in rows])).mean(axis=0)


def system_scores(rows: list[Judged], fitted: tuple[float, ...]) -> dict[str, tuple[float, float]]:
    """Each system's score by people, and by the rules."""
    verdicts: dict[str, list[tuple[bool, bool]]] = {}
    for row in rows:
        verdicts.setdefault(row.system, []).append((row.correct, row.verdict(fitted)))
    return {system: tuple(100 * np.mean(pairs, axis=0)) for system, pairs in verdicts.items()}


def mean_error(scores: dict[str, tuple[float, float]]) -> float:
    return float(np.mean([abs(people - rules) for people, rules in scores.values()]))


def microseconds(rows: list[dict]) -> float:
    start = time.process_time()
    for row in rows:
        judge_by_rules(row["question"], row["answers"], row["prediction"])
    return 1e6 * (time.process_time() - start) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(f'{name}.jsonl.gz' for name in SETS.values())}")
    parser.add_argument("--fit", action="store_true", help="fit on all sets, and write the package's weights.py")
    options = parser.parse_args()
    sets = {}
    for name, file in SETS.items():
        rows = read_rows(options.folder, file)
        print(f"{name}: {microseconds(rows):.0f} µs of CPU time a pair")
        print("  agreement of F1 of 50 or more: {:.1f}%, of contains: {:.1f}%".format(*official_agreement(rows)))
        sets[name] = examined(rows)
    for name, judged in sets.items():
        fitted = fit_without(name, sets)
        for part, some in (("all", judged), ("held-out half", [row for row in judged if row.held_out])):
            print(f"{name}, {part}: {agreement(some, fitted):.1f}% of {len(some):,}")
            if len(scores := system_scores(some, fitted)) > 1:
                listed = ", ".join(f"{system} {rules:.1f} ({people:.1f})" for system, (people, rules) in scores.items())
                print(f"  rules (people): {listed}; mean error {mean_error(scores):.1f}")
    if options.fit:
        fitted = fit([row for judged in sets.values() for row in judged])
        lines = "".join(f"    {weight},  # {name}\n" for name, weight in zip(Features._fields, fitted, strict=True))
        Path(weights.__file__).write_text(f"{HEADER}\nWEIGHTS = (\n{lines})\n", encoding="utf-8")


if __name__ == "__main__":
    main()
