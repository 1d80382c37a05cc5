"""A reader of each kind at its real size, beside batched transformers in the same precision."""

import gc
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers

import qaeval
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.choice import RuntimeOptions, choose_runtime
from qaeval.engine.backends.gpu.shapes import DTYPES
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.template import PUBLIC_TEMPLATE
from qaeval.engine.types import Precision

from ..common import timed
from ..plain import plain_reader
from ..plain_chat import PlainChatReader
from .data import pairs, question_files
from .models import backbone, random_reader
from .parity import compared, expected_results
from .setup import Result, Setup, attempted

LENGTH = 1024
# Random weights never end an answer, so both tools stop at about the length of a real one.
ANSWER_OPTIONS: dict[str, dict[str, Any]] = {
    "bart_e_ext": {},
    "t5_ed_gen": {"max_answer_tokens": 6, "template": PUBLIC_TEMPLATE},
    "llama_d_gen": {"max_answer_tokens": 6},
}
_PEER_BATCH_SIZES = {"bart_e_ext": (32, 128), "t5_ed_gen": (64, 256), "llama_d_gen": (32, 128)}
_PEER_TRIAL = 1024  # questions


class _BartEncoderSpans(torch.nn.Module):
    """transformers' BART encoder under a span head, for which it has no class."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.encoder = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).model.encoder
        self.head = torch.nn.Linear(self.encoder.config.d_model, 2)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def forward(self, **inputs: torch.Tensor) -> SimpleNamespace:
        starts, ends = self.head(self.encoder(**inputs)[0]).unbind(-1)
        return SimpleNamespace(start_logits=starts, end_logits=ends)


def default_precision(setup: Setup, reader: ReaderFolder) -> Precision:
    return choose_runtime(reader.card, RuntimeOptions("torch", setup.device)).runtime.precision


def _time_qaeval(reader: ReaderFolder, files: list[Path], **options: Any) -> Result:
    """`seconds` runs from reading the files to the last record written. `command_seconds` adds loading."""
    options |= ANSWER_OPTIONS[reader.card.name] | {"length": "full" if kind_of(reader.card).takes_chat else LENGTH}
    run, command = timed(lambda: qaeval.evaluate(reader.path, files, fresh=True, **options))
    sets = run.results["sets"].values()
    questions, seconds = (sum(entry[key] for entry in sets) for key in ("questions", "seconds"))
    figures = {"questions": questions, "seconds": seconds, "questions_per_s": questions / seconds}
    return figures | {"command_seconds": command, "padding": max(entry["padding"] for entry in sets)}


def _time_transformers(setup: Setup, reader: ReaderFolder, file: Path, precision: Precision) -> Result:
    """At the best of its settings. Each pass comes after an untimed one, so that no plan for a shape is timed."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.backends.cuda.enable_cudnn_sdp(True)  # its default, which qaeval has turned off in this process
    preset, folder, asked = reader.card.name, backbone(setup, reader.card.family, setup.quick), pairs(file)
    cap = ANSWER_OPTIONS[preset].get("max_answer_tokens")
    peer: Any
    if kind_of(reader.card).takes_chat:
        peer = PlainChatReader(str(folder), reader.card.template)
    else:
        peer = plain_reader(
            str(folder), bool(cap), length=LENGTH, model=None if cap else _BartEncoderSpans(folder).eval()
        )
    peer.model.to(setup.device, getattr(torch, DTYPES[precision].name))
    peer.cap = cap or peer.cap

    def seconds(count: int, setting: tuple[int, int]) -> float:
        arguments = asked[:count], *setting[: 1 if kind_of(reader.card).takes_chat else 2]
        peer.answer(*arguments)
        return timed(peer.answer, *arguments)[1]

    settings = product(_PEER_BATCH_SIZES[preset], (1,) if kind_of(reader.card).takes_chat else (1, 2))
    batch_size, streams = min(settings, key=partial(seconds, 2 if setup.quick else _PEER_TRIAL))
    taken = seconds(len(asked), (batch_size, streams))
    figures = {"questions": len(asked), "seconds": taken, "questions_per_s": len(asked) / taken}
    return figures | {"batch_size": batch_size, "streams": streams}


def _measure(preset: str, setup: Setup) -> Iterator[Result]:
    reader, (sets, mixed) = random_reader(setup, preset, setup.quick), question_files(setup)
    precision, rates = default_precision(setup, reader), {}
    for backend in setup.backends():
        options = {"backend": backend, "precision": precision}
        for name, files in (("mixed", [mixed]), ("12 sets", sets))[: 1 if kind_of(reader.card).takes_chat else 2]:
            work = partial(_time_qaeval, reader, files, device=setup.device, **options)
            yield (result := attempted({"tool": "qaeval", "data": name} | options, work))
            if name == "mixed" and "error" not in result:
                rates[backend] = result["questions_per_s"]
    peer = _time_transformers(setup, reader, mixed, precision)
    yield {"tool": "transformers", "data": "mixed", "precision": precision} | peer
    yield {"times_transformers": {backend: rate / peer["questions_per_s"] for backend, rate in rates.items()}}


spans, generation = partial(_measure, "bart_e_ext"), partial(_measure, "t5_ed_gen")


def decoder_only(setup: Setup) -> Iterator[Result]:
    """Rounding adds up over a real model's layers, so it is also held against transformers on the CPU."""
    yield from _measure("llama_d_gen", setup)
    reader = random_reader(setup, "llama_d_gen", setup.quick)
    expected = expected_results(reader)
    for backend in setup.backends():
        yield compared(setup, reader, expected, backend)
