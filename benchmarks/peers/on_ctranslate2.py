"""CTranslate2, for generation. The variant is `fp32`, `int16` or `int8`."""

from functools import partial
from pathlib import Path

import ctranslate2

from ..plain import Inputs, PlainGenerativeReader
from . import Answerer, Job, atomic_conversion


class _Reader(PlainGenerativeReader):
    def generate(self, inputs: list[Inputs]) -> list[list[int]]:
        tokens = [self.tokenizer.convert_ids_to_tokens(row["input_ids"]) for row in inputs]
        found = self.model.translate_batch(
            tokens, beam_size=1, max_input_length=0, min_decoding_length=0, max_decoding_length=self.cap
        )
        return [self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in found]


def _compute_type(job: Job) -> str:
    """CTranslate2 has int16 only where it runs on Intel MKL."""
    name = job.variant.replace("fp", "float")
    if name not in ctranslate2.get_supported_compute_types("cpu"):
        raise ValueError(f"CTranslate2 does not support {name} on this CPU")
    return name


def convert(job: Job) -> None:
    folder, precision = Path(job.folder, job.variant), _compute_type(job)
    if not folder.exists():
        with atomic_conversion(folder) as scratch:
            converter = ctranslate2.converters.TransformersConverter(job.checkpoint)
            converter.convert(str(scratch), quantization=precision, force=True)


def load(job: Job) -> Answerer:
    folder, precision = Path(job.folder, job.variant), _compute_type(job)
    model = ctranslate2.Translator(
        str(folder), compute_type=precision, inter_threads=job.streams, intra_threads=job.threads
    )
    return partial(_Reader(job.checkpoint, job.length, model).answer, streams=job.streams)
