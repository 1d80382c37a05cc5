"""`--backend torch`. Importing anything of this package imports torch."""

import torch

from ...utils.gpus import Gpu
from ..protocol import Backend, BackendConfig
from .cpu import transformers_backend
from .gpu import open_torch_backend


def gpu_problem(gpu: Gpu) -> str | None:
    return None if torch.cuda.is_available() else f"PyTorch {torch.__version__} sees no GPU"


def open_backend(config: BackendConfig) -> Backend:
    if config.gpu is None:
        return transformers_backend(config.load_module())
    device = f"cuda:{config.gpu.index}"
    return open_torch_backend(config.load_module(), device, config.precision, config.length, config.streams)
