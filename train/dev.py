"""Dev F1 during a training, through the engine's own pipeline."""

import copy
from itertools import islice
from statistics import fmean

import torch

from ..engine.backends.gpu.backend import IN_FLIGHT
from ..engine.backends.protocol import Backend
from ..engine.backends.pytorch.cpu import transformers_backend
from ..engine.backends.pytorch.gpu import has_own_layers, open_torch_backend
from ..engine.backends.pytorch.modules import ReaderModule
from ..engine.data.sets import QuestionSet
from ..engine.kinds import kind_of
from ..engine.runtime.pipeline import Pipeline
from ..engine.runtime.shards import cut_shards
from ..engine.scoring.records import SetScorer
from ..engine.text.tokenizer import Tokenizer
from .device import TrainDevice
from .features import training_settings


def dev_f1(module: ReaderModule, text: Tokenizer, sets: list[QuestionSet], device: TrainDevice) -> float:
    """The macro average over `sets`. The processes share each set's questions, and all get the result."""
    accelerator, settings = device.accelerator, training_settings(module.card)
    backend: Backend
    if device.on_gpu:
        module.zero_grad()
        weights = module if has_own_layers(module) else copy.deepcopy(module)
        backend = open_torch_backend(weights, str(accelerator.device), device.precision, settings.length, IN_FLIGHT)
    else:
        backend = transformers_backend(module)
    means = []
    pipeline = Pipeline.on(backend, module.card, text, settings)
    for source in sets:
        scorer = SetScorer(source, kind_of(module.card).default_threshold if source.has_unanswerable else None)
        scored = (question for question in source.questions() if question.has_gold)
        own = list(islice(scored, accelerator.process_index, None, accelerator.num_processes))
        answers = (answer for shard in pipeline.answer(cut_shards(own)) for answer in shard.answers)
        pairs = zip(own, answers, strict=True)
        scores = [
            scorer.rule.score(answer.at(scorer.threshold).text, question.answers).f1 for question, answer in pairs
        ]
        sums = torch.tensor([sum(scores), len(scores)], dtype=torch.float64, device=accelerator.device)
        total, count = accelerator.reduce(sums, "sum").tolist()
        means.append(total / count)
    return fmean(means)
