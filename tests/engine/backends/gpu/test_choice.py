"""Which backend, device and precision a run gets, and what it is told when one is missing."""

import dataclasses
import re
import sys

import pytest

from qaeval import Reader
from qaeval.engine import InputError
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.choice import Runtime, RuntimeOptions, choose_runtime
from qaeval.engine.utils import gpus as discovery
from qaeval.export import export_reader
from support import fake_tensorrt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "cuda"], "no NVIDIA GPU is visible"),
        (["--backend", "torch", "--device", "cuda:1"], "no NVIDIA GPU is visible"),
        (["--backend", "tensorrt"], "needs a GPU"),
        (["--backend", "tensorrt", "--device", "cpu"], "needs a GPU"),
        (["--device", "tpu"], "cpu, cuda or cuda:N"),
    ],
)
def test_a_missing_device_is_an_error_and_writes_no_result(qaeval, reader, tmp_path, options, message):
    assert message in qaeval("run", "--reader", reader("bert").path, "--data", "sample", *options, code=2).err
    assert not (tmp_path / "workspace").exists()


def test_a_gpu_whose_driver_does_not_answer_is_an_error(monkeypatch):
    def absent(name):
        raise OSError(name)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(discovery.ctypes, "CDLL", absent)
    monkeypatch.setattr(discovery, "_device_files", list)
    assert discovery.find_gpus() == []
    monkeypatch.setattr(discovery, "_device_files", lambda: ["nvidia0"])
    with pytest.raises(InputError, match=r"no CUDA driver answers.*--device cpu"):
        discovery.find_gpus()


@pytest.fixture
def machine(fake_gpu, monkeypatch):
    """Changes the GPU and what is installed. As it starts, every backend works."""

    def change(tensorrt=True, onnx=True, torch="13.0", kernels=("sm_75", "sm_80", "sm_90", "compute_120"), **gpu):
        fake_gpu.gpus[0] = dataclasses.replace(fake_gpu.gpus[0], **gpu)
        monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt if tensorrt else None)
        monkeypatch.setattr("qaeval.engine.backends.tensorrt._built_for_cuda_12", lambda: tensorrt == "cu12")
        monkeypatch.setattr("qaeval.engine.backends.gpu.onnx_program.cuda_provider_runs", lambda gpu: onnx)
        monkeypatch.setattr("torch.version.cuda", torch)
        monkeypatch.setattr("torch.cuda.is_available", lambda: True)
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: kernels)

    change()
    return change


NOTEBOOK = {"tensorrt": False, "onnx": False, "torch": "12.6", "driver": 12040, "capability": (7, 5)}
V100 = {"torch": "12.6", "capability": (7, 0), "kernels": ["sm_70"]}


@pytest.mark.parametrize(
    ("name", "given", "expected", "told"),
    [
        ("bert", {}, "tensorrt fp16", "Stand-in is there$"),
        ("t5-gen", {}, "tensorrt bf16", "there$"),
        ("modernbert", {}, "tensorrt bf16", "there$"),
        ("gemma2", {}, "onnx bf16", "TensorRT has no fused attention that caps scores"),
        ("t5-gen", {"tensorrt": False, "capability": (7, 5)}, "onnx fp16", r"'.\[tensorrt\]'.*; it has no bf16"),
        ("bert", {"tensorrt": False, "onnx": False, "capability": (8, 6)}, "torch fp16", r"\[tensorrt\].*\[cuda\]"),
        ("llama", NOTEBOOK, "torch fp16", r"\[tensorrt-cu12\].*needs CUDA 13, and the driver runs CUDA 12.4"),
        ("modernbert", NOTEBOOK, "torch fp32", "no bf16"),
        ("bert", {"torch": "12.6", "driver": 12040}, "torch fp16", r"built for CUDA 13.*\[tensorrt-cu12\]"),
        ("bert", {"tensorrt": "cu12", "driver": 12040}, "tensorrt fp16", "there$"),
        ("bert", V100, "torch fp16", "too old for TensorRT"),
    ],
)
def test_a_gpu_gets_the_fastest_backend_that_works_and_is_told_of_the_others(
    machine, reader, name, given, expected, told
):
    folder = reader(name)
    machine(**given)
    runtime, reason, _ = choose_runtime(folder, RuntimeOptions())
    assert f"{runtime.backend} {runtime.precision} {runtime.device}" == f"{expected} cuda:0"
    assert re.search(told, reason), reason


@pytest.mark.parametrize(
    ("given", "asked", "message"),
    [
        ({"driver": 12040}, (), r"built for CUDA 13.0, and the driver runs CUDA 12.4. Install PyTorch for CUDA 12.6"),
        ({"capability": (7, 0)}, (), r"no kernels for compute capability 7.0. Install PyTorch for CUDA 12.6"),
        ({"torch": None}, ("torch",), "built for the CPU alone. Install a CUDA build"),
        ({"tensorrt": False}, ("tensorrt",), r"\[tensorrt\].*leave --backend out"),
        ({"capability": (7, 5)}, (None, None, "bf16"), "has no bf16"),
        ({}, (None, "cuda:1"), "only 1 NVIDIA GPUs"),
        ({}, ("torch", None, "fp16"), "can overflow in fp16"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(machine, reader, given, asked, message):
    card = reader("modernbert").card
    machine(**given)
    with pytest.raises(InputError, match=message):
        choose_runtime(card, RuntimeOptions(*asked))


def test_a_full_export_for_a_backend_that_is_missing_takes_another(machine, checkpoint, tmp_path):
    folder = ReaderFolder.open(export_reader(checkpoint("bert"), tmp_path / "out", target="tensorrt"))
    machine(**NOTEBOOK)
    assert choose_runtime(folder, RuntimeOptions(), "exported").runtime == Runtime("torch", "cuda:0", "fp16")
    with pytest.raises(InputError, match="TensorRT is not installed"):
        choose_runtime(folder, RuntimeOptions(), "own")


def test_a_model_that_cannot_fit_is_refused_with_its_size_and_the_gpus(machine, reader):
    folder = reader("llama")
    machine(memory=16 * 10**9)
    with pytest.raises(InputError, match=r"8,000,000,000 parameters take 16.0 GB in bf16, and the GPU has 16.0 GB"):
        choose_runtime(folder.card, RuntimeOptions(), parameters=lambda: 8 * 10**9)
    with pytest.raises(InputError, match="Use half --precision"):
        choose_runtime(folder.card, RuntimeOptions(precision="fp32"), parameters=lambda: 4 * 10**9)
    assert choose_runtime(folder.card, RuntimeOptions(device="cpu"), parameters=lambda: 1 / 0).runtime.device == "cpu"
    machine(memory=2 * folder.manifest.parameters)
    with pytest.raises(InputError, match="does not fit Stand-in"):
        choose_runtime(folder, RuntimeOptions())


def test_a_checkpoint_that_cannot_fit_is_never_exported(qaeval, machine, checkpoint, tmp_path):
    machine(memory=100_000)
    assert "does not fit Stand-in" in qaeval("run", "--checkpoint", checkpoint("llama"), "--data", "sample", code=2).err
    with pytest.raises(InputError, match="does not fit Stand-in"):
        Reader.load(checkpoint("llama"))
    assert not list(tmp_path.glob("workspace/exports/*"))


def test_doctor_lists_backends_and_says_what_has_run_on_a_gpu(qaeval):
    report = qaeval("doctor").out
    assert "onnx on cpu: usable" in report
    assert "tensorrt on cuda: needs an NVIDIA GPU" in report
    assert "has yet been run on a GPU" in report


def test_doctor_names_the_backend_of_a_plain_run_and_fails_where_there_is_none(qaeval, machine):
    assert "run takes tensorrt" in qaeval("doctor").out
    machine(**NOTEBOOK)
    assert "run takes torch" in qaeval("doctor").out
    machine(driver=12040)
    assert "No backend can use the GPU" in qaeval("doctor", code=1).err
