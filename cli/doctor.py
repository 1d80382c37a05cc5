"""`qaeval doctor`: versions, devices and usable backends, and what to install for the rest."""

import importlib
import platform

from ..engine.backends.choice import default_gpu_backend
from ..engine.backends.gpu.discovery import Gpu, find_gpus
from ..engine.backends.registry import BACKENDS, BackendName
from ..engine.runtime.environment import describe_hardware, installed
from ..engine.utils.errors import InputError, RunError

_PACKAGES = ("qaeval", "torch", "transformers", "tokenizers", "onnx", "onnxruntime", "onnxruntime-gpu")
_GPU_PACKAGES = ("cuda-bindings", "nvidia-cudnn-cu13", "tensorrt")
_GPU_BACKENDS: dict[BackendName, str] = {
    "tensorrt": "the tensorrt extra",
    "onnx": "the cuda extra",
    "torch": "a CUDA build of PyTorch",
}
_GPU_STATUS = (
    "None of the three GPU backends (tensorrt, onnx on cuda, torch on cuda) has yet been run on a GPU by this "
    "project. Each checks itself against the CPU's results when it loads; make test-gpu checks them in full."
)


def diagnose() -> None:
    """Print the findings. Raises `RunError` where `qaeval run`, with no options, could not work."""
    versions = installed(*_PACKAGES, *_GPU_PACKAGES)
    print(f"Python {platform.python_version()}, " + ", ".join(f"{name} {v}" for name, v in versions.items()))
    print("CPU: {cpu}, {cores} cores, {memory_gb} GB, {system}".format(**describe_hardware("cpu")))
    faults = []
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        faults.append("onnxruntime and onnxruntime-gpu overwrite each other. Uninstall both, then install one.")
    try:
        gpus = find_gpus()
    except InputError as error:
        gpus = []
        faults.append(str(error))
    for gpu in gpus:
        major, minor = gpu.capability
        print(
            f"GPU cuda:{gpu.index}: {gpu.name}, {gpu.memory / 1e9:.0f} GB, compute capability {major}.{minor}, "
            f"driver for CUDA {gpu.cuda_version}"
        )
    if not gpus:
        print("GPU: none is usable" if faults else "GPU: none is visible")
    print("\nBackends")
    for backend, module in (("onnx", "..engine.backends.ort"), ("torch", "torch")):
        problem = _import_problem(module)
        print(f"  {backend} on cpu: {problem or 'usable'}")
        faults += [problem] if problem else []
    problems = {backend: _gpu_problem(backend, gpus) for backend in _GPU_BACKENDS}
    for name, problem in problems.items():
        print(f"  {name} on cuda: {problem or 'usable'}")
    print(f"\n{_GPU_STATUS}")
    if gpus and problems[default := default_gpu_backend()]:
        faults.append(f"qaeval run would take {default} on cuda, which is not usable. Mend that, or give --device cpu.")
    if faults:
        raise RunError(" ".join(faults))


def _import_problem(module: str) -> str | None:
    try:
        importlib.import_module(module, __package__)
    except (ImportError, OSError) as error:
        return f"{error}. Install qaeval again, in a new environment."
    return None


def _gpu_problem(backend: BackendName, gpus: list[Gpu]) -> str | None:
    if not gpus:
        return f"needs an NVIDIA GPU with driver 580 or later, and {_GPU_BACKENDS[backend]}"
    return BACKENDS[backend, "cuda"].gpu_problem(gpus[0])
