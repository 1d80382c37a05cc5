"""ONNX Runtime's real CUDA provider and NVIDIA's real driver bindings, over libraries that do nothing."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import idle_cuda
from support.data import ROOT
from support.every_family import CHAT_MODELS
from support.readers import QUICK_SHAPES, slow_except

PRECISIONS = ("fp32", "fp16", "bf16")


@pytest.fixture(scope="module")
def on_idle_gpu(nvidia_wheels, tmp_path_factory):
    libraries = idle_cuda.build_cuda(tmp_path_factory.mktemp("libraries"))

    def run(*arguments, **variables):
        # Preloaded, or the real libraries in NVIDIA's wheels would come first.
        preload = {"LD_PRELOAD": " ".join(str(path) for path in libraries.glob("lib*.so.*[0-9]"))}
        environment = (
            os.environ
            | {"CUDA_VISIBLE_DEVICES": "0", "IDLE_CUDA_TRACE": str(libraries / "trace")}
            | (variables or preload)
        )
        return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)

    run.libraries = libraries
    return run


@pytest.fixture(scope="module")
def dry_runs(on_idle_gpu, reader, graphs, request):
    """One process runs the cases of all the selected tests."""
    selected = (item.callspec.params for item in request.session.items if "dry_runs" in item.fixturenames)
    cases = list(dict.fromkeys((params["name"], params["precision"]) for params in selected))
    folders = [(str(reader(name).path), str(graphs(name, "cuda", precision)[0])) for name, precision in cases]
    done = on_idle_gpu(ROOT / "tests/support/cuda_dry_run.py", json.dumps(folders))
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(zip(cases, json.loads(done.stdout.splitlines()[-1]), strict=True))


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_no_compute_node_is_placed_on_the_cpu_and_the_bindings_are_accepted(dry_runs, name, precision):
    found = dry_runs[name, precision]
    on_gpu, on_cpu = (found["placed"].get(f"{place}ExecutionProvider", []) for place in ("CUDA", "CPU"))
    assert found["device"] == "cuda:0"
    assert "Attention" in on_gpu
    assert on_cpu == ["Gather"]  # the encoder picks its width out of a shape
    assert not [operator for operator in on_gpu if operator.startswith("Memcpy")]
    assert "capture" not in found["run"]


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_every_attention_takes_a_fused_kernel(dry_runs, name, precision):
    found = dry_runs[name, precision]
    launched = found["pass"] + found["step"]
    flash, efficient = (
        sum(kernel in line for line in launched) for kernel in ("flash_fwd", "attention_kernel_batched")
    )
    assert flash + efficient == found["placed"]["CUDAExecutionProvider"].count("Attention")
    assert bool(efficient) == any(family in name for family in ("t5", "flan", "mpnet"))  # flash takes no bias


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("precision", ["fp16"])
def test_the_host_waits_once_for_a_batch_of_spans_or_for_four_steps(dry_runs, record_property, name, precision):
    waits, steps = (dry_runs[name, precision]["run"].count(what) for what in ("sync", "replay"))
    record_property("measured", f"{waits} waits and {steps} decoder steps")
    assert 0 < waits <= steps / 4 if name.endswith("gen") else (waits, steps) == (3, 0)


@pytest.mark.parametrize("name", slow_except(CHAT_MODELS, "qwen3", "gemma2"))
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_chat_models_attention_is_one_kernel_and_no_step_copies_the_past(dry_runs, name, precision):
    found = dry_runs[name, precision]
    on_gpu, on_cpu = (found["placed"].get(f"{place}ExecutionProvider", []) for place in ("CUDA", "CPU"))
    assert (on_cpu, "Softmax" in on_gpu, [node for node in on_gpu if "Memcpy" in node]) == (["Gather"], False, [])
    for trace in found["steps"]:
        assert sum("attention_kernel_batched" in line for line in trace) == on_gpu.count("Attention") == 2
        assert trace.count("sync") == 1
    # Only the kernels that build masks grow with the past, and none of them comes between a cache's update and its use.
    short, long = found["steps"]
    growing = {line.partition(" blocks ")[2] or line for line in set(long) - set(short)}
    assert growing
    assert not [line for line in growing if not re.search("OP_(Less|Greater|And|Sub|Cast)|Tenary|Concat|Split", line)]
    attentions = [number for number, line in enumerate(long) if "attention_kernel_batched" in line]
    for end in attentions:
        start = max(number for number, line in enumerate(long[:end]) if "TensorScatter" in line)
        assert short[start : end + 1] == long[start : end + 1]


def test_a_build_with_no_kernels_for_the_gpu_is_not_called_usable(on_idle_gpu, monkeypatch):
    monkeypatch.setenv("IDLE_CUDA_NO_KERNELS", "1")
    done = on_idle_gpu("-m", "qaeval.cli", "doctor")
    assert re.search(r"onnx on cuda: ONNX Runtime \S+ cannot compute on Idle GPU", done.stdout)


def test_garbage_from_the_gpu_is_refused_and_leaves_no_result(on_idle_gpu, reader, tmp_path):
    arguments = ["--reader", reader("bert").path, "--data", "sample", "--out", tmp_path / "run", "--backend", "onnx"]
    done = on_idle_gpu("-m", "qaeval.cli", "run", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert "On Idle GPU, the onnx fp16 form of bert does not match" in done.stderr
    assert not list((tmp_path / "run").glob("re*.json*"))


def test_a_gpu_without_its_libraries_is_an_error_and_never_a_cpu_run(on_idle_gpu, reader, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(on_idle_gpu.libraries / "libcuda.so.1")  # the driver alone
    if subprocess.run([sys.executable, "-c", "import nvidia.cudnn"], capture_output=True).returncode == 0:
        pytest.skip("the real CUDA libraries are installed")
    arguments = ["--reader", reader("bert").path, "--data", "sample", "--out", tmp_path / "run"]
    done = on_idle_gpu("-m", "qaeval.cli", "run", *arguments, LD_LIBRARY_PATH=str(tmp_path))
    assert (done.returncode, done.stdout) == (2, "")
    assert "'.[cuda]'" in done.stderr
    assert "--device cpu" in done.stderr
    assert not (tmp_path / "run").exists()
    doctor = on_idle_gpu("-m", "qaeval.cli", "doctor", LD_LIBRARY_PATH=str(tmp_path))
    assert doctor.returncode == 1
    assert "GPU cuda:0: Idle GPU, 4 GB, compute capability 9.0, driver for CUDA 13.0" in doctor.stdout
