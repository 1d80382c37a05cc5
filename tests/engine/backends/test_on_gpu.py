"""`make test-gpu`: every backend, kind and precision on a real GPU, against the CPU. Nothing here is skipped."""

import pytest

from benchmarks.gpu.families import every_family
from benchmarks.gpu.parity import against_the_cpu
from benchmarks.gpu.setup import Setup
from qaeval.export import export_reader
from support.data import sample_questions, write_mrqa
from support.every_family import EVERY_FAMILY
from support.on_gpu import check_against_cpu, check_training

pytestmark = pytest.mark.gpu

READERS = [*EVERY_FAMILY, "preset:t5_e_ext", "preset:bart_e_ext"]
PUBLIC = ["distilbert/distilbert-base-cased-distilled-squad", "google-t5/t5-small", "google/flan-t5-small"]
PUBLIC += ["HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-0.6B"]


@pytest.fixture(scope="module")
def folder(reader, tmp_path_factory):
    public = tmp_path_factory.mktemp("public")

    def find(name):
        if name not in PUBLIC:
            return reader(name).path
        return public / name if (public / name).exists() else export_reader(name, public / name)

    return find


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("backend", ["tensorrt", "onnx", "torch"])
@pytest.mark.parametrize("name", READERS + PUBLIC)
def test_the_gpu_gives_the_cpus_answers(qaeval, folder, tmp_path, record_property, name, backend, precision):
    record_property("measured", check_against_cpu(qaeval, folder(name), backend, precision, tmp_path))


@pytest.mark.parametrize("preset", ["t5_e_ext", "t5_ed_ext", "t5_ed_gen"])
def test_train_export_and_run(qaeval, tmp_path, record_property, preset):
    record_property("measured", check_training(qaeval, preset, "google-t5/t5-small", "cuda", 1e-3, tmp_path))


def test_tiny_readers_are_within_a_small_share_of_their_scores_spread(tmp_path):
    assert [result for result in against_the_cpu(Setup("cuda", False, tmp_path)) if "error" in result] == []


def test_every_family_trains_and_is_within_that_share_too(tmp_path):
    assert [result for result in every_family(Setup("cuda", False, tmp_path)) if "error" in result] == []


@pytest.mark.parametrize("name", [*EVERY_FAMILY, "Qwen/Qwen3-0.6B"])
def test_lora_trains_and_takes_its_dev_score(qaeval, checkpoint, tmp_path, name):
    start = "--from", name if name in PUBLIC else checkpoint(name), "--name", "mine", "--lora", 4, "--device", "cuda"
    data = write_mrqa(tmp_path / "few.jsonl", sample_questions("short")[:8])
    assert "Epoch 1: dev F1" in qaeval("train", *start, "--data", data, "--dev", data, "--epochs", 1).err
