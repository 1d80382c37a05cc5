"""The backends. Each one's module, and so its libraries, is imported only when it is chosen."""

import importlib
from dataclasses import dataclass
from typing import Any, Literal

from ..types import Target
from ..utils.errors import QaevalError
from ..utils.gpus import Gpu
from .protocol import Backend, BackendConfig

BackendName = Literal["onnx", "tensorrt", "torch"]

_ONNX_RUNTIME = ("onnxruntime", "onnxruntime-gpu")
_TENSORRT = ("tensorrt", "tensorrt-cu13", "tensorrt-cu13-bindings", "tensorrt-cu12")
_TORCH = ("torch", "transformers")
# Of the builds for CUDA 12, only this one still has kernels for a V100.
_TORCH_FOR_CUDA_12 = (
    "PyTorch for CUDA 12.6 (pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126)"
)


@dataclass(frozen=True)
class BackendSpec:
    module: str  # beside this one. It has `open_backend`, and for a GPU `gpu_problem`.
    target: Target | None  # the graphs that it runs
    packages: tuple[str, ...]  # whose versions shape its answers
    needs: str = ""  # on a GPU, beyond a plain install
    needs_without_cuda_13: str = ""  # where the driver or the GPU is too old for that

    def load(self) -> Any:
        return importlib.import_module(f".{self.module}", __package__)

    def open(self, config: BackendConfig) -> Backend:
        return self.load().open_backend(config)

    def gpu_problem(self, gpu: Gpu) -> str | None:
        """What keeps it from running on `gpu`, with the fix."""
        try:
            problem = self.load().gpu_problem(gpu)
        except (ImportError, OSError) as error:
            problem = error
        except QaevalError as error:
            return str(error)
        needs = self.needs if gpu.runs_cuda_13 else self.needs_without_cuda_13
        return f"{problem}. Install {needs}." if problem else None


def _extra(name: str) -> str:
    return f"qaeval's {name} extra (pip install '.[{name}]' in its folder, or make)"


BACKENDS: dict[tuple[BackendName, str], BackendSpec] = {  # by name and type of device, the fastest first
    ("onnx", "cpu"): BackendSpec("onnx_cpu", "cpu", _ONNX_RUNTIME),
    ("torch", "cpu"): BackendSpec("pytorch", None, _TORCH),
    ("tensorrt", "cuda"): BackendSpec("tensorrt", "tensorrt", _TENSORRT, _extra("tensorrt"), _extra("tensorrt-cu12")),
    ("onnx", "cuda"): BackendSpec("onnx_cuda", "cuda", _ONNX_RUNTIME, _extra("cuda")),
    ("torch", "cuda"): BackendSpec("pytorch", None, _TORCH, "a CUDA build of PyTorch", _TORCH_FOR_CUDA_12),
}
GPU_BACKENDS = tuple(name for name, device in BACKENDS if device == "cuda")
