"""The host's share of a GPU run, beside the rate at which the same tokenizer merely encodes the pairs.

The run is whole: checking and reading the files, tokenizing, windows, an H100's batch sizes, the answer store,
scoring and the run folder. Only the backend is replaced, by one that answers at once with each window's first three
tokens.
"""

import argparse
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import numpy as np
from tokenizers import Tokenizer

from qaeval.engine.answering.model import ModelAnswerer
from qaeval.engine.artifacts.folder import TOKENIZER_FILE, MemoryProfile, ReaderFolder
from qaeval.engine.backends.choice import Choice, Runtime
from qaeval.engine.backends.gpu.backend import IN_FLIGHT
from qaeval.engine.backends.gpu.shapes import MAX_TOKENS, Budget
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.kinds import kind_of
from qaeval.engine.runs.loop import Evaluation, run_evaluation
from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.runtime.loading import Started
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.types import CONTEXT_END, CONTEXT_START, Batch, Spans

from .common import launch, timed

_PAIRS_AT_ONCE = 1024


class InstantBackend:
    def __init__(self, max_length: int) -> None:
        self.limits = Budget.fit(MemoryProfile(0, 0, 0, 0, 1, 0), max_length, 1 << 40).limits(
            IN_FLIGHT
        )  # memory is no limit
        self.threads: Executor = ThreadPoolExecutor(IN_FLIGHT)
        self.batches: list[tuple[int, int]] = []  # the tokens of each, without padding and with it

    def spans(self, batch: Batch, cap: int) -> Spans:
        self.batches.append((len(batch.ids), batch.rows * self.limits.width(batch.width)))
        start, zeros = batch.bounds[:, CONTEXT_START], np.zeros(batch.rows, np.float32)
        return Spans(start, np.minimum(start + 2, batch.bounds[:, CONTEXT_END] - 1), zeros, zeros, zeros)

    def prefill(self, *_: object) -> NoReturn:
        raise TypeError("This benchmark takes an extractive reader.")

    decode = prefill


def run_host_path(reader: ReaderFolder, request: DataRequest, backend: InstantBackend) -> Any:
    settings = kind_of(reader.card).resolve(AnswerOptions("full"), reader.card)
    data = load_data(request)
    pipeline = Pipeline.on(backend, reader.card, stored_tokenizer(reader.path), settings)
    started, choice = Started(pipeline, describe_hardware("cpu")), Choice(Runtime("onnx", "cpu", "fp32"), "")
    answerer = ModelAnswerer(reader, "full", settings, choice, None, lambda: nullcontext(started))
    with TemporaryDirectory() as scratch:
        os.environ["QAEVAL_HOME"] = scratch  # with an empty store
        return run_evaluation(Evaluation(answerer, data), None, fresh=False).results


def encode_pairs(tokenizer: Tokenizer, pairs: list[tuple[str, str]]) -> None:
    for at in range(0, len(pairs), _PAIRS_AT_ONCE):
        tokenizer.encode_batch(pairs[at : at + _PAIRS_AT_ONCE])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an extractive reader's folder")
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    reader, request = ReaderFolder.open(options.folder), DataRequest(options.data)
    pairs = [(q.text, q.context) for source in load_data(request).sets for q in source.questions()]
    tokenizer = Tokenizer.from_file(str(reader.path / TOKENIZER_FILE))
    backend = InstantBackend(reader.card.max_length)
    host, encoding = [], []
    for _ in range(options.passes):
        results, seconds = timed(run_host_path, reader, request, backend)
        host.append(sum(entry.computed for entry in results.sets.values()) / seconds)
        encoding.append(len(pairs) / timed(encode_pairs, tokenizer, pairs)[1])
    for name, rates in (("host path, without repeated questions", host), ("encoding the pairs", encoding)):
        print(f"{name}: {median(rates):,.0f} questions/s ({min(rates):,.0f} to {max(rates):,.0f})")
    print(f"{len(pairs):,} questions: {median(host) / median(encoding):.2f} times the rate")
    tokens, padded = np.mean(backend.batches, axis=0)
    print(f"a batch: {tokens:,.0f} tokens of at most {MAX_TOKENS:,}, and {1 - tokens / padded:.1%} of padding")


if __name__ == "__main__":
    launch(main)
