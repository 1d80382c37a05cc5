"""qaeval beside transformers, both in fp32, on the same sampled SQuAD questions and cores.

Each side gets all the questions in one call, from text to answers. transformers sorts them by length, and takes
the batch size that was fastest on a run of questions around the median length.
"""

import argparse
from statistics import median

from qaeval.engine import Reader
from qaeval.engine.analysis.scoring import score_answer
from qaeval.engine.data.question import Question
from qaeval.engine.data.sets import DataRequest, load_data
from qaeval.engine.workspace import Workspace

from .common import exported, launch, timed
from .plain import plain_reader

BATCH_SIZES = (4, 8, 16, 32)


def compare(checkpoint: str, questions: list[Question], passes: int) -> None:
    folder = exported(checkpoint)
    ours, peer = Reader.load(folder.path), plain_reader(checkpoint, folder.card.generative)
    pairs = [(question.text, question.context) for question in questions]
    ours.answer_batch(pairs[:4])
    peer.answer(pairs[:4])
    middle = sorted(pairs, key=lambda pair: len("".join(pair)))[len(pairs) // 2 :][: max(BATCH_SIZES)]
    trials = {size: timed(peer.answer, middle, size)[1] for size in BATCH_SIZES}
    batch_size = min(trials, key=trials.__getitem__)
    sides = {
        "qaeval": lambda: [answer.text for answer in ours.answer_batch(pairs)],
        f"transformers, batch {batch_size}": lambda: peer.answer(pairs, batch_size),
    }
    answers: dict[str, list[str]] = {}
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(passes):
        for name, work in sides.items():
            answers[name], seconds = timed(work)
            rates[name].append(len(pairs) / seconds)
    print(f"{checkpoint}, {len(pairs)} questions")
    for name, measured in rates.items():
        f1 = sum(score_answer(a, q.answers)[1] for a, q in zip(answers[name], questions, strict=True)) / len(pairs)
        print(f"  {name}: {median(measured):.2f} questions/s ({min(measured):.2f} to {max(measured):.2f}), F1 {f1:.2f}")
    ours_rate, peer_rate = map(median, rates.values())
    same = sum(a == b for a, b in zip(*answers.values(), strict=True))
    print(f"  {ours_rate / peer_rate:.2f} times the rate, and {same} answers are the same", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", default=["deepset/roberta-base-squad2", "google-t5/t5-base"])
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official file")
    parser.add_argument("--set", default="SQuAD")
    parser.add_argument("--sample", type=int, default=600)
    parser.add_argument("--passes", type=int, default=1)
    options = parser.parse_args()
    data = load_data(DataRequest(options.data, [options.set], sample=options.sample), Workspace().downloads)
    for checkpoint in options.checkpoints:
        compare(checkpoint, list(data.sets[0].questions()), options.passes)


if __name__ == "__main__":
    launch(main)
