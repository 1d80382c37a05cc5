"""`--backend onnx` on a GPU: ONNX Runtime's CUDA provider."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from ..artifacts.folder import DECODER_GRAPH
from ..utils.gpus import Gpu
from .gpu import onnx_program
from .gpu.assembly import AnyBudget
from .gpu.device import Program
from .gpu.opening import open_graphs
from .protocol import Backend, BackendConfig

if TYPE_CHECKING:
    from .gpu.cuda import CudaDevice


def gpu_problem(gpu: Gpu) -> str | None:
    gpu.require("ONNX Runtime", cuda=13)
    importlib.import_module("cuda.bindings.driver")
    return None if onnx_program.cuda_provider_runs(gpu) else "ONNX Runtime cannot load CUDA 13 and cuDNN 9"


def open_backend(config: BackendConfig) -> Backend:

    def load(path: Path, device: "CudaDevice", budget: AnyBudget) -> Program:
        assert config.gpu
        capture = path.name == DECODER_GRAPH
        return onnx_program.cuda_program(path, config.gpu.index, device.stream, capture)

    return open_graphs(config, load)
