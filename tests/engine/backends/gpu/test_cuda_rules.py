"""Evaluation and training under PyTorch, on a pretend device that enforces CUDA's rules."""

import csv
from contextlib import ExitStack

import pytest
import torch

from qaeval.engine.families import FAMILIES
from qaeval.engine.utils.errors import OutOfMemoryError
from support import tiny
from support.data import read_records, sample_questions, write_mrqa
from support.every_family import EVERY_FAMILY
from support.pretend_cuda import CudaRuleError, PretendCuda
from support.readers import slow_except

T4 = (7, 5)


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.setattr("qaeval.engine.backends.gpu.shapes.MAX_TOKENS", 256)  # a CPU does the warm-up here
    monkeypatch.setattr("qaeval.engine.backends.gpu.causal._WORKING_SLOTS", 512)
    with ExitStack() as stack:
        yield lambda *how: stack.enter_context(PretendCuda(*how).installed(monkeypatch))


@pytest.fixture
def few(tmp_path):
    return write_mrqa(tmp_path / "few.jsonl", sample_questions("short")[:3])


@pytest.fixture
def train(qaeval, checkpoint, few, tmp_path):
    def call(name, *options, code=0):
        start = "--from", checkpoint(name), "--name", "mine", "--out", tmp_path / "training"
        return qaeval("train", *start, "--data", few, "--epochs", 1, *options, code=code)

    return call


def metrics(folder):
    with (folder / "training/metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_family_has_a_tiny_model():
    assert {family for family, *_ in tiny.MODELS.values()} >= set(FAMILIES)


def test_the_rules_are_enforced(pretend):
    cuda, graph = pretend((9, 0), 1 << 10), torch.cuda.CUDAGraph()
    x = torch.ones(4, device="cuda")
    assert (x.device.type, (x + 1).is_cuda, x.cpu().is_cuda, cuda.used) == ("cuda", True, False, 16)
    for fault in (lambda: x + torch.ones(4), x.numpy, lambda: torch.ones(4)[x.long()]):
        with pytest.raises(CudaRuleError):
            fault()
    for fault in (x.tolist, x.sum().item, x.nonzero, lambda: torch.tensor([1], device="cuda")):
        with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(CudaRuleError):
            fault()
    with pytest.raises(torch.OutOfMemoryError):
        x.repeat(100)
    with torch.cuda.graph(graph):
        doubled = x[1:] * 2
    x += 1
    graph.replay()
    assert doubled.tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    ("name", "capability"), [*((name, (9, 0)) for name in EVERY_FAMILY), ("bert", T4), ("flan-gen", T4), ("qwen3", T4)]
)
def test_evaluation(qaeval, reader, pretend, few, tmp_path, name, capability):
    """Loading holds the half-precision scores against transformers'."""
    folder = reader(name)
    cuda = pretend(capability)
    options = "--data", few, "--length", 256, "--max-answer-tokens", 4, "--out", tmp_path / "run", "--json"
    results = qaeval("run", "--reader", folder.path, *options).json
    assert (results["backend"], results["device"], len(read_records(tmp_path / "run"))) == ("torch", "cuda:0", 3)
    assert results["precision"] in ("fp16", "bf16")[: 1 if capability == T4 else 2]
    assert cuda.peak > 2 * folder.manifest.parameters
    assert bool(cuda.replays) == (folder.card.kind == "ed_gen")


def test_evaluation_of_a_chat_model_in_transformers_layers(qaeval, reader, pretend, few, tmp_path, monkeypatch):
    monkeypatch.setattr(FAMILIES["llama"], "own_torch_layers", False)
    test_evaluation(qaeval, reader, pretend, few, tmp_path, "llama", (9, 0))


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_training(train, checkpoint, pretend, tmp_path, name):
    checkpoint(name)
    pretend()
    assert "on 1 cuda in bf16" in train(name).err
    assert 0 < float(metrics(tmp_path)[0]["gradient_norm"]) < float("inf")


@pytest.mark.parametrize(
    "case",
    slow_except(
        [f"{name} {how}" for name in EVERY_FAMILY for how in ("lora", "T4")]
        + [f"{name} checkpointing" for name in EVERY_FAMILY if name != "mpnet"],
        *("qwen3 lora", "modernbert lora", "bart-gen checkpointing", "bert T4"),
    ),
)
def test_training_with_a_dev_score(train, checkpoint, pretend, few, tmp_path, case):
    name, how = case.split()
    checkpoint(name)
    pretend(T4 if how == "T4" else (9, 0))
    train(name, "--dev", few, *{"lora": ("--lora", 2), "checkpointing": ("--gradient-checkpointing",), "T4": ()}[how])
    assert 0 <= float(metrics(tmp_path)[-1]["dev_f1"]) <= 100


def test_mpnet_refuses_checkpointing_and_trains_without_it_where_memory_is_short(train, monkeypatch):
    assert "Leave out --gradient-checkpointing" in train("mpnet", "--gradient-checkpointing", code=2).err
    monkeypatch.setattr("qaeval.train.device.TrainDevice.free_memory", lambda self: 1 << 20)
    assert "checkpointing" not in train("mpnet").err


def test_the_dev_score_of_lora_adds_only_the_weights_in_half_precision(train, pretend, few, monkeypatch):
    from qaeval.engine.backends.pytorch import gpu
    from qaeval.train import trainer

    cuda, held, score, open_backend = pretend(), {}, trainer.Trainer._score_dev, gpu.open_gpu_backend

    def from_now_on(self, epoch):
        cuda.peak = held["training"] = cuda.used
        return score(self, epoch)

    monkeypatch.setattr(trainer.Trainer, "_score_dev", from_now_on)
    monkeypatch.setattr(gpu, "open_gpu_backend", lambda *given: held.update(dev=cuda.peak) or open_backend(*given))
    monkeypatch.setitem(tiny.MODELS, "wide", ("llama", tiny.MODELS["qwen3"][1] | {"intermediate_size": 4096}, True))
    train("wide", "--lora", 1, "--dev", few)
    assert 1.4 < held["dev"] / held["training"] < 1.6


def test_an_epoch_whose_dev_score_runs_out_of_memory_is_saved_and_scored_on_resuming(train, few, tmp_path, monkeypatch):
    def too_large(*_):
        raise OutOfMemoryError("The GPU is out of memory.")

    with monkeypatch.context() as patch:
        patch.setattr("qaeval.train.trainer.dev_f1", too_large)
        assert "Epoch 1 is saved" in train("bert", "--dev", few, code=1).err
    (before,) = metrics(tmp_path)
    monkeypatch.setattr("qaeval.train.trainer.dev_f1", lambda *_: 12.5)
    assert "after update 1" in train("bert", "--dev", few).err
    assert metrics(tmp_path) == [before | {"dev_f1": "12.5"}]


def test_weights_that_cannot_fit_are_refused_with_both_sizes(qaeval, reader, train, pretend, few):
    folder = reader("llama")
    cuda = pretend((9, 0), 4 * folder.manifest.parameters)
    assert "GB for its weights and their optimiser" in train("llama", code=2).err
    cuda.memory //= 4  # another program has taken the rest
    assert "GB free" in qaeval("run", "--reader", folder.path, "--data", few, code=1).err
    assert cuda.peak == 0
