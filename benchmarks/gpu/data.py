"""Questions of random words, with the counts and lengths of the 12 MRQA dev sets."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .setup import Setup

Context = dict[str, Any]  # one line of an MRQA file


class _SetShape(NamedTuple):
    questions: int
    question_words: float
    context_words: float
    on_one_context: int = 1  # questions
    variation: float = 0.4  # of the contexts' lengths: their standard deviation over their mean


# The means are from Table 1 of Luo et al. (2022). Nearly all contexts of TriviaQA and SearchQA are cut at 800 words.
_SETS = {
    "SQuAD": _SetShape(10_507, 11.53, 144.15, 5),
    "NewsQA": _SetShape(4_212, 7.60, 581.61, 7),
    "TriviaQA": _SetShape(7_785, 15.81, 782.59, variation=0.05),
    "SearchQA": _SetShape(16_980, 17.46, 744.44, variation=0.05),
    "HotpotQA": _SetShape(5_901, 18.89, 237.67),
    "NaturalQuestions": _SetShape(12_836, 9.18, 158.80),
    "BioASQ": _SetShape(1_504, 11.53, 252.83),
    "DROP": _SetShape(1_503, 11.18, 215.16, 5),
    "DuoRC": _SetShape(1_501, 8.63, 732.92, 7),
    "RACE": _SetShape(674, 11.82, 347.90, 3),
    "RelationExtraction": _SetShape(2_948, 9.26, 30.02),
    "TextbookQA": _SetShape(1_503, 11.07, 663.36),
}
_TOKENS_A_WORD = 1.2  # assumed for real text. Here each word is one token.
_MIXED_QUESTIONS = 4_000
_QUICK_QUESTIONS, _QUICK_LENGTH = 0.001, 0.1  # as shares of the real ones


@cache
def words(quick: bool) -> list[str]:
    random, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    sizes = random.integers(3, 7, 200 if quick else 12_000)
    return sorted({"".join(random.choice(letters, size)) for size in sizes} | {"question", "context"})


def _contexts(name: str, quick: bool, text: list[str], random: np.random.Generator) -> list[Context]:
    shape = _SETS[name]
    count = max(2, round(shape.questions * _QUICK_QUESTIONS)) if quick else shape.questions

    def piece(length: float) -> list[str]:
        size = max(4, round(_TOKENS_A_WORD * length * (_QUICK_LENGTH if quick else 1)))
        start = int(random.integers(len(text) - size))
        return text[start : start + size]

    contexts = []
    for first in range(0, count, shape.on_one_context):
        context = piece(random.gamma(shape.variation**-2, shape.context_words * shape.variation**2))
        gold = {"answers": context[:1], "detected_answers": [{"char_spans": [[0, len(context[0]) - 1]]}]}
        questions = [
            {"qid": f"{name}-{n}", "question": " ".join(piece(shape.question_words))} | gold
            for n in range(first, min(first + shape.on_one_context, count))
        ]
        contexts.append({"context": " ".join(context), "qas": questions})
    return contexts


def _write(path: Path, contexts: list[Context]) -> None:
    lines = [{"header": {"dataset": path.stem}}, *contexts]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def question_files(setup: Setup) -> tuple[list[Path], Path]:
    """The 12 sets, and one file with a random share of all their contexts, on which the tools are compared."""
    sets, mixed = [setup.scratch / f"like-{name}.jsonl" for name in _SETS], setup.scratch / "mixed.jsonl"
    if not mixed.exists():
        random, every = np.random.default_rng(0), []
        text = random.choice(words(setup.quick), 1_000_000).tolist()
        for name, path in zip(_SETS, sets, strict=True):
            _write(path, contexts := _contexts(name, setup.quick, text, random))
            every += contexts
        share = 0.2 if setup.quick else _MIXED_QUESTIONS / sum(shape.questions for shape in _SETS.values())
        _write(mixed, [context for context in every if random.random() < share])
    return sets, mixed


def pairs(path: Path) -> list[tuple[str, str]]:
    contexts = map(json.loads, path.read_text().splitlines()[1:])
    return [(entry["question"], context["context"]) for context in contexts for entry in context["qas"]]
