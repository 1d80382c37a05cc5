"""Rough time and disk for a study's steps, from counts of operations and parameters."""

import time
from functools import cache
from typing import NamedTuple

import numpy as np

from ...engine.artifacts.presets import PRESETS
from ...engine.backends.choice import find_gpu
from ...engine.data.catalog import OfficialFile, Split, official_files
from ...engine.data.request import DataRequest
from ...engine.data.sources import choose_sets
from ...engine.families.family import count_parameters
from ...engine.kinds import kind_of
from ...engine.utils.workspace import Workspace
from ...train.recipe import LENGTH
from .outline import ModelSpec, Outline, RunSpec

# Words in question plus context, from Table 1 of Luo et al. (2022).
_WORDS = {"SQuAD": 156, "NewsQA": 589, "TriviaQA": 798, "SearchQA": 762, "HotpotQA": 257, "NaturalQuestions": 168}
_WORDS |= {"DROP": 226, "RACE": 360, "BioASQ": 264, "TextbookQA": 674, "RelationExtraction": 39, "DuoRC": 742}
_TOKENS_PER_WORD, _CHARACTERS_PER_TOKEN = 1.25, 4.3
_GPU_RATE = 1e14
_RUN_SHARE, _TRAINING_SHARE = 0.7, 0.4
_GAINS = {"int16": 1.6, "int8": 1.6}  # over fp32. What int8 saves, its close calls can spend.
_ATTENTION_LENGTH = 5000  # at about this many tokens, attention is as much work as the products
_EXPORT_SECONDS, _EXPORT_PARAMETERS_PER_SECOND = 8, 1e7
_RECORD_BYTES = 450


class Cost(NamedTuple):
    seconds: float
    bytes: float
    passing_bytes: float = 0  # needed only while the step lasts


class _Amount(NamedTuple):
    questions: int
    tokens: float  # of the mean one


@cache
def _cpu_rate() -> float:
    matrix, seconds = np.ones((1024, 1024), np.float32), []
    for _ in range(8):
        began = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - began)
    return 2 * 1024**3 / min(seconds)


class Estimator:
    def __init__(self, workspace: Workspace, outline: Outline) -> None:
        self._downloads, self._outline = workspace.downloads, outline
        self._to_fetch: set[OfficialFile] = set()
        self._on_gpu: set[bool] = set()
        self._training_amounts = cache(self._count_training)

    @property
    def download_bytes(self) -> int:
        return sum(file.bytes for file in self._to_fetch if not (self._downloads / file.relative_path).exists())

    @property
    def basis(self) -> str:
        rates = {
            False: f"this CPU's {_cpu_rate() / 1e9:,.0f} GFLOP/s in a matrix product, as just measured",
            True: f"{_GPU_RATE / 1e12:.0f} TFLOP/s, which is assumed for a GPU and not measured",
        }
        machines = " and of ".join(rates[gpu] for gpu in sorted(self._on_gpu or {False}))
        return (
            "Time counts 2 operations for each weight and token, and 6 in training. Runs are taken to reach "
            f"{_RUN_SHARE:.0%}, and training {_TRAINING_SHARE:.0%}, of {machines}. Tokens come from the files' "
            "characters, or for official files from the paper's Table 1. Disk counts 4 bytes a weight for each copy. "
            "Downloading is not timed, and the Hub's cache is not counted."
        )

    def training(self, model: ModelSpec) -> Cost:
        assert model.train
        options, (total, active) = model.train, _weights(model)
        work = _tokens(model, self._training_amounts(options.request), LENGTH)
        rate = self._rate(find_gpu(options.device) is not None)
        # Three checkpoints can be there at once, each with the optimiser's two moments.
        return Cost(6 * active * work * options.epochs / (rate * _TRAINING_SHARE), 4 * total + 4 * work, 36 * total)

    def export(self, model: ModelSpec) -> Cost:
        total = _weights(model)[0]
        derived = {(spec.runtime.spec.target, spec.runtime.precision) for spec in model.runs} - {("cpu", "fp32")}
        copies = 2 + 1.25 * sum(target is not None for target, _ in derived)
        return Cost(_EXPORT_SECONDS + copies / 2 * total / _EXPORT_PARAMETERS_PER_SECOND, 4 * total * copies)

    def run(self, model: ModelSpec, spec: RunSpec) -> Cost:
        request = spec.options.request
        if request.evaluation_data:
            amounts = [
                _Amount(s.count, s.size / s.count / _CHARACTERS_PER_TOKEN)
                for s in self._outline.load_data(request).sets
            ]
        else:
            amounts = self._official(request, "dev")
        rate = self._rate(spec.runtime.device != "cpu") * _GAINS.get(spec.runtime.precision, 1)
        seconds = 2 * _weights(model)[1] * _tokens(model, amounts, spec.length) / (rate * _RUN_SHARE)
        return Cost(seconds, sum(a.questions * (_RECORD_BYTES + a.tokens * _CHARACTERS_PER_TOKEN) for a in amounts))

    def _rate(self, on_gpu: bool) -> float:
        self._on_gpu.add(on_gpu)
        return _GPU_RATE if on_gpu else _cpu_rate()

    def _count_training(self, request: DataRequest) -> list[_Amount]:
        if not request.data:
            return self._official(request, "train")
        examples = self._outline.training_data.examples(request)
        return [_Amount(len(examples.inputs), examples.size / len(examples.inputs) / _CHARACTERS_PER_TOKEN)]

    def _official(self, request: DataRequest, split: Split) -> list[_Amount]:
        listed = official_files(split)
        files = [listed[name] for name in choose_sets(request.sets, list(listed))]
        self._to_fetch.update(files)
        most = request.limit or request.sample
        return [_Amount(min(f.questions, most or f.questions), _WORDS[f.set] * _TOKENS_PER_WORD) for f in files]


def _weights(model: ModelSpec) -> tuple[float, float]:
    """All of them, and those that each input token meets."""
    if model.config is None:
        total = 1e6 * PRESETS[model.reader or ""].million_parameters
        layers = 0.87 * total
    else:
        layers, embeddings = count_parameters(model.config, with_decoder=kind_of(model.card).has_decoder)
        total = layers + embeddings
    return total, layers * kind_of(model.card).reading_share


def _tokens(model: ModelSpec, amounts: list[_Amount], length: int) -> float:
    """Read in all, and weighted by attention's share. Windows overlap, and a generative reader cuts."""
    total = 0.0
    for questions, tokens in amounts:
        beyond = 4 / 3 * max(0, tokens - length) if kind_of(model.card).windowed else 0
        total += questions * (min(tokens, length) + beyond) * (1 + min(tokens, length) / _ATTENTION_LENGTH)
    return total
