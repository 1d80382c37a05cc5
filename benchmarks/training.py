"""qaeval's training beside a plain transformers loop that pads to 384 tokens: questions per second, in one run.

Both take one epoch over the same sampled SQuAD questions, in the same precision, with batches of the same size
and fused AdamW. Only the updates are timed.
"""

import argparse
import csv
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.utils.hardware import cpu_has_bf16
from qaeval.train import train_reader
from qaeval.train.examples import TrainingData

from .common import launch

PADDED_LENGTH = 384


def plain_seconds(backbone: str, questions: list[Question], batch_size: int) -> float:
    """Each question is cut to one window, which favours this side."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(backbone).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    texts = [question.text for question in questions], [question.context for question in questions]
    inputs = tokenizer(*texts, truncation="only_second", max_length=PADDED_LENGTH, padding="max_length")
    for name, side in (("start_positions", 0), ("end_positions", 1)):
        inputs[name] = [inputs.char_to_token(i, q.spans[0][side] - side, 1) or 0 for i, q in enumerate(questions)]
    began = time.perf_counter()
    for at in range(0, len(questions), batch_size):
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bf16()):
            loss = model(**{name: torch.tensor(rows[at : at + batch_size]) for name, rows in inputs.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", action="append", default=[], help="default: the official file")
    parser.add_argument("--sample", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--reader", default="roberta")
    parser.add_argument("--backbone", default="FacebookAI/roberta-base")
    options = parser.parse_args()
    examples = TrainingData().examples(DataRequest(options.data, ["SQuAD"], sample=options.sample))
    questions = list(examples.questions())
    with TemporaryDirectory() as scratch:
        os.environ["QAEVAL_HOME"] = scratch  # the user's own readers of this name stay as they are
        folder = train_reader(
            options.reader,
            backbone=options.backbone,
            data=[source.table.path for source, _ in examples.files],
            sample=options.sample,
            epochs=1,
            batch_size=options.batch_size,
            device="cpu",
        )
        *_, last = csv.DictReader(Path(folder, "metrics.csv").read_text().splitlines())
    ours, plain = float(last["seconds"]), plain_seconds(options.backbone, questions, options.batch_size)
    print(f"{options.backbone}, {len(questions)} questions in batches of {options.batch_size}")
    print(f"  qaeval: {len(questions) / ours:.2f} questions/s\n  plain loop: {len(questions) / plain:.2f} questions/s")
    print(f"  {plain / ours:.2f} times the rate")


if __name__ == "__main__":
    launch(main)
