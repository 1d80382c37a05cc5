"""CTranslate2, for generation. The variant is `fp32`, `int16` or `int8`."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

import ctranslate2

from ..plain import Inputs, Pair, PlainGenerativeReader
from ..plain_chat import ChatPrompts, by_context
from . import Answerer, Job, atomic_conversion


class _Reader(PlainGenerativeReader):
    def generate(self, inputs: list[Inputs]) -> list[list[int]]:
        tokens = [self.tokenizer.convert_ids_to_tokens(row["input_ids"]) for row in inputs]
        found = self.model.translate_batch(
            tokens, beam_size=1, max_input_length=0, min_decoding_length=0, max_decoding_length=self.cap
        )
        return [self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in found]


class _ChatReader(ChatPrompts):
    """What a context's questions have in common is a static prompt, whose state CTranslate2 computes once."""

    generator: ctranslate2.Generator

    def answer(self, pairs: Sequence[Pair], batch_size: int) -> list[str]:
        prompts = [self.tokenizer.convert_ids_to_tokens(ids) for ids in self.prompts(pairs)]
        waiting: dict[int, ctranslate2.AsyncGenerationResult] = {}
        groups = by_context(pairs)
        alone = sorted((group[0] for group in groups if len(group) == 1), key=lambda number: len(prompts[number]))
        for group in filter(None, [*(group for group in groups if len(group) > 1), alone]):
            columns = zip(*(prompts[number][:-1] for number in group), strict=False)
            shared = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, columns)]
            results = self.generator.generate_batch(
                [prompts[number][len(shared) :] for number in group],
                static_prompt=shared,
                max_batch_size=batch_size,
                max_length=self.cap,
                include_prompt_in_result=False,
                end_token=self.stop_tokens,
                return_end_token=True,
                asynchronous=True,
            )
            waiting.update(zip(group, results, strict=True))
        return [self.text(waiting[number].result().sequences_ids[0]) for number in range(len(pairs))]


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
    options = {"compute_type": precision, "inter_threads": job.streams, "intra_threads": job.threads}
    if job.template:
        reader = _ChatReader(job.checkpoint, job.template)
        reader.generator = ctranslate2.Generator(str(folder), **options)
        return reader.answer
    model = ctranslate2.Translator(str(folder), **options)
    return partial(_Reader(job.checkpoint, job.length, model).answer, streams=job.streams)
