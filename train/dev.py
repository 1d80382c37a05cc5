"""Dev F1 during a training, through the engine's own pipeline."""

import copy
from itertools import islice
from statistics import fmean

import torch

from ..engine.analysis.scoring import score_answer
from ..engine.backends.contract import Backend
from ..engine.backends.gpu.torch_backend import TorchGpuBackend
from ..engine.backends.pytorch import TorchCpuBackend
from ..engine.data.sets import QuestionSet
from ..engine.models.modules import ReaderModule
from ..engine.readers.text import Text
from ..engine.readers.windows import WindowCutter
from ..engine.runs.pipeline import Pipeline
from ..engine.runs.shards import cut_shards
from .features import training_settings
from .machine import Machine


def dev_f1(module: ReaderModule, text: Text, sets: list[QuestionSet], machine: Machine) -> float:
    """The macro average over `sets`. The processes share each set's questions, and all get the result."""
    accelerator, settings = machine.accelerator, training_settings(module.card)
    backend: Backend
    if machine.on_gpu:
        module.zero_grad()
        # That backend lowers the weights' precision, so it gets a copy.
        backend = TorchGpuBackend(
            copy.deepcopy(module), str(accelerator.device), machine.precision, machine.free_memory()
        )
    else:
        backend = TorchCpuBackend(module)
    means = []
    pipeline = Pipeline(module.card, WindowCutter(text, settings), settings, backend, None)
    for source in sets:
        scored = (question for question in source.questions() if question.answers)
        own = islice(scored, accelerator.process_index, None, accelerator.num_processes)
        scores = [
            score_answer(answer.text, question.answers)[1]
            for shard in pipeline.answer(cut_shards(own))
            for question, answer in zip(shard.questions, shard.answers, strict=True)
        ]
        sums = torch.tensor([sum(scores), len(scores)], dtype=torch.float64, device=accelerator.device)
        total, count = accelerator.reduce(sums, "sum").tolist()
        means.append(total / count)
    return fmean(means)
