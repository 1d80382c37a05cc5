"""`--backend tensorrt`: TensorRT 11, on its native API."""

import importlib.util
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from ..artifacts.folder import DECODER_GRAPH
from ..utils.gpus import Gpu
from .gpu.assembly import AnyBudget
from .gpu.device import Program
from .gpu.opening import open_graphs
from .gpu.plans import cached_plan, engine_builder
from .protocol import Backend, BackendConfig

if TYPE_CHECKING:
    from .gpu.cuda import CudaDevice


def gpu_problem(gpu: Gpu) -> str | None:
    gpu.require("TensorRT", cuda=12)
    if not importlib.util.find_spec("tensorrt"):
        return "TensorRT is not installed"
    importlib.import_module("cuda.bindings.driver")
    if not (gpu.runs_cuda_13 or _built_for_cuda_12()):
        return f"TensorRT or cuda-bindings is built for CUDA 13, and the driver runs CUDA {gpu.cuda_version}"
    version = importlib.import_module("tensorrt").__version__
    return None if int(version.partition(".")[0]) >= 11 else f"TensorRT is {version}, and 11 is needed"


def _built_for_cuda_12() -> bool:
    return any(metadata.distributions(name="tensorrt-cu12")) and metadata.version("cuda-bindings").startswith("12.")


def open_backend(config: BackendConfig) -> Backend:
    from .gpu.tensorrt_program import TensorRtProgram

    def load(path: Path, device: "CudaDevice", budget: AnyBudget) -> Program:
        assert config.graphs and config.gpu
        plan = cached_plan(engine_builder(), path, config.graphs, budget, config.gpu, config.cache)
        return TensorRtProgram(engine_builder(), plan, budget.buckets, device, path.name == DECODER_GRAPH)

    return open_graphs(config, load)
