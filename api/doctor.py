"""`doctor`: versions, devices and usable backends, and what to install for the rest."""

import platform
from importlib.util import find_spec
from typing import NamedTuple

from ..engine.backends.kernels import find_kernels
from ..engine.backends.registry import BACKENDS, GPU_BACKENDS, BackendSpec
from ..engine.runtime.environment import describe_hardware, installed
from ..engine.utils.errors import InputError, missing_package
from ..engine.utils.gpus import Gpu, find_gpus
from ..engine.utils.version import __version__

_PACKAGES = ("torch", "transformers", "tokenizers", "onnx", "onnxruntime", "onnxruntime-gpu")
_GPU_PACKAGES = ("cuda-bindings", "nvidia-cudnn-cu13", "tensorrt", "tensorrt-cu12")
_GPU_STATUS = (
    "None of the three GPU backends (tensorrt, onnx on cuda, torch on cuda) has yet been run on a GPU by this "
    "project. Each checks itself against the CPU's results when it loads; make test-gpu checks them in full."
)


class Diagnosis(NamedTuple):
    lines: list[str]
    faults: list[str]  # why `qaeval run`, with no options, could not work


def diagnose() -> Diagnosis:
    lines: list[str] = []
    versions = {"qaeval": __version__} | installed(*_PACKAGES, *_GPU_PACKAGES)
    lines.append(f"Python {platform.python_version()}, " + ", ".join(f"{name} {v}" for name, v in versions.items()))
    lines.append("CPU: {cpu}, {cores} cores, {memory_gb} GB, {system}".format(**describe_hardware("cpu")))
    faults = []
    kernels = find_kernels()
    lines.append(
        f"CPU kernels: none, so run uses fp32: {kernels}"
        if isinstance(kernels, str)
        else f"CPU kernels: {kernels.instruction_set}, so run uses int16"
    )
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        faults.append("onnxruntime and onnxruntime-gpu overwrite each other. Uninstall both, then install one.")
    try:
        gpus = find_gpus()
    except InputError as error:
        gpus = []
        faults.append(str(error))
    for gpu in gpus:
        major, minor = gpu.capability
        lines.append(
            f"GPU cuda:{gpu.index}: {gpu.name}, {gpu.memory / 1e9:.0f} GB, compute capability {major}.{minor}, "
            f"driver for CUDA {gpu.cuda_version}"
        )
    if not gpus:
        lines.append("GPU: none is usable" if faults else "GPU: none is visible")
    lines.append("\nBackends")
    problems = {key: _problem(spec, key[1], gpus) for key, spec in BACKENDS.items()}
    lines += [f"  {name} on {device}: {problem or 'usable'}" for (name, device), problem in problems.items()]
    wanted = [key for key in BACKENDS if key[1] == "cpu" and (key[0] != "torch" or find_spec("torch"))]
    faults += [problem for key in wanted if (problem := problems[key])]  # the small install has no PyTorch
    if usable := [name for name in GPU_BACKENDS if not problems[name, "cuda"]]:
        lines.append(f"\nqaeval run takes {usable[0]} on cuda, the fastest that is usable.")
    elif gpus:
        faults.append("No backend can use the GPU. Install one as told above, or give --device cpu.")
    lines.append(f"\n{_GPU_STATUS}")
    return Diagnosis(lines, faults)


def _problem(spec: BackendSpec, device: str, gpus: list[Gpu]) -> str | None:
    if device != "cpu":
        return spec.gpu_problem(gpus[0]) if gpus else f"needs an NVIDIA GPU, and {spec.needs}"
    try:
        spec.load()
    except ModuleNotFoundError as error:
        return str(missing_package(error))
    except (ImportError, OSError) as error:
        return f"{error}. Install qaeval again, in a new environment."
    return None
