"""OpenVINO GenAI, with continuous batching and its prefix cache. The variant is `fp32` or `bf16`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openvino
import openvino_genai

from ..plain import Pair
from ..plain_chat import ChatPrompts, by_context
from . import Answerer, Job, atomic_conversion

_CACHE_GB, _STEP_TOKENS = 3, 1024


def convert(job: Job) -> None:
    if not (folder := Path(job.folder, "converted")).exists():
        from optimum.exporters.openvino import main_export
        from optimum.intel import OVConfig

        with atomic_conversion(folder) as scratch:
            options = {"task": "text-generation-with-past", "ov_config": OVConfig(dtype="fp32")}
            main_export(job.checkpoint, scratch, convert_tokenizer=True, **options)


def load(job: Job) -> Answerer:
    chat, scheduler, precision = (
        ChatPrompts(job.checkpoint, job.template),
        openvino_genai.SchedulerConfig(),
        job.variant.replace("fp", "f"),
    )
    scheduler.enable_prefix_caching, scheduler.cache_size, scheduler.max_num_batched_tokens = (
        True,
        _CACHE_GB,
        _STEP_TOKENS,
    )
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "KV_CACHE_PRECISION": precision,
        "INFERENCE_NUM_THREADS": job.threads,
    }
    pipeline = openvino_genai.ContinuousBatchingPipeline(Path(job.folder, "converted"), scheduler, "CPU", settings)
    config = openvino_genai.GenerationConfig(max_new_tokens=chat.cap, stop_token_ids=set(chat.stop_tokens))

    def answer(pairs: Sequence[Pair], batch_size: int) -> list[str]:
        """Each context's first question goes first, so that the others find it in the cache."""
        prompts, groups, answers = chat.prompts(pairs), by_context(pairs), dict[int, str]()
        for numbers in [group[0] for group in groups], [number for group in groups for number in group[1:]]:
            for batch in (numbers[at : at + batch_size] for at in range(0, len(numbers), batch_size)):
                inputs = [openvino.Tensor(np.array([prompts[number]], np.int64)) for number in batch]
                results = pipeline.generate(inputs, [config] * len(batch))
                answers.update(zip(batch, (chat.text(result.m_generation_ids[0]) for result in results), strict=True))
        return [answers[number] for number in range(len(pairs))]

    return answer
