"""Which backend, device and precision a run gets, and what it is told when one is missing."""

import dataclasses
import sys

import pytest

from qaeval.engine import InputError
from qaeval.engine.backends.choice import Runtime, RuntimeOptions, choose_runtime
from qaeval.engine.utils import gpus as discovery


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


def test_defaults_on_a_gpu(fake_gpu, reader, monkeypatch):
    bert, t5 = reader("bert").card, reader("t5-gen").card
    assert choose_runtime(bert, RuntimeOptions(None, None, None))[0] == Runtime("tensorrt", "cuda:0", "fp16")
    assert choose_runtime(t5, RuntimeOptions(None, None, None))[0] == Runtime("tensorrt", "cuda:0", "bf16")
    assert choose_runtime(t5, RuntimeOptions(None, "cpu", "fp32"))[0] == Runtime("onnx", "cpu", "fp32")
    fake_gpu.gpus[0] = dataclasses.replace(fake_gpu.gpus[0], capability=(7, 5))
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr("qaeval.engine.backends.gpu.onnx_program.cuda_provider_loads", lambda index: True)
    runtime, reason, _ = choose_runtime(t5, RuntimeOptions(None, None, None))
    assert (runtime, reason) == (
        Runtime("onnx", "cuda:0", "fp16"),
        "Stand-in is there, and TensorRT is not installed; it has no bf16",
    )
    with pytest.raises(InputError, match=r"\[tensorrt\]"):
        choose_runtime(t5, RuntimeOptions("tensorrt", None, None))


@pytest.mark.parametrize(
    ("gpu", "asked", "message"),
    [
        ({"driver": 12040}, (None, None, None), "runs CUDA 12.4"),
        ({"capability": (7, 0)}, (None, None, None), "too old"),
        ({"capability": (7, 5)}, (None, None, "bf16"), "has no bf16"),
        ({}, (None, "cuda:1", None), "only 1 NVIDIA GPUs"),
        ({}, ("torch", None, "fp16"), "T5 overflows"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(fake_gpu, reader, monkeypatch, gpu, asked, message):
    card = reader("t5-gen").card
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    fake_gpu.gpus[0] = dataclasses.replace(fake_gpu.gpus[0], **gpu)
    with pytest.raises(InputError, match=message):
        choose_runtime(card, RuntimeOptions(*asked))


def test_doctor_lists_backends_and_says_what_has_run_on_a_gpu(qaeval):
    report = qaeval("doctor").out
    assert "onnx on cpu: usable" in report
    assert "tensorrt on cuda: needs an NVIDIA GPU" in report
    assert "has yet been run on a GPU" in report


def test_doctor_fails_where_a_plain_run_would(qaeval, fake_gpu, monkeypatch):
    monkeypatch.setattr("qaeval.engine.backends.gpu.onnx_program.cuda_provider_loads", lambda index: True)
    assert "tensorrt on cuda: usable" in qaeval("doctor").out
    monkeypatch.setattr(sys.modules["tensorrt"], "__version__", "10.9")
    assert "would take tensorrt" in qaeval("doctor", code=1).err
