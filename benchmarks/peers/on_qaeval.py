"""qaeval, through its Python API. The variant is a CPU precision, `int8-alone` for no re-check, or a GPU backend."""

from typing import Any

import qaeval
from qaeval.engine.text.settings import GENERATED_TOKENS

from . import Answerer, Job


def convert(job: Job) -> None:
    """Loading exports whatever the workspace lacks."""
    load(job)


def load(job: Job) -> Answerer:
    precision, _, alone = job.variant.partition("-")
    options: dict[str, Any] = {"precision": precision} if job.device == "cpu" else {"backend": job.variant}
    options |= {"device": job.device, "recheck": not alone, "batch_size": 1 if job.one_by_one else None}
    if job.generative and not job.template:  # as for the peers, also where a preset would take the paper's 16
        options["max_answer_tokens"] = GENERATED_TOKENS
    reader = qaeval.Reader.load(job.checkpoint, length=job.length, **options)
    return lambda pairs, _: [answer.text for answer in reader.answer_batch(pairs)]
