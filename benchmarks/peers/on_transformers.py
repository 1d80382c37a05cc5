"""transformers on PyTorch. The variant is a precision, or `examples` for the settings of its example scripts."""

from functools import partial

import torch

from ..plain import plain_reader
from ..plain_chat import PlainChatReader
from . import Answerer, Job

_EXAMPLES_LENGTH = 384


def convert(job: Job) -> None:
    """It runs the checkpoint itself."""


def load(job: Job) -> Answerer:
    torch.set_num_threads(job.threads)
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(job.variant, torch.float32)
    if job.template:
        return PlainChatReader(job.checkpoint, job.template, dtype).answer
    examples = job.variant == "examples"
    length = _EXAMPLES_LENGTH if examples else job.length
    reader = plain_reader(job.checkpoint, job.generative, length=length, as_in_examples=examples)
    reader.model.to(job.device, dtype)
    return partial(reader.answer, streams=job.streams)
