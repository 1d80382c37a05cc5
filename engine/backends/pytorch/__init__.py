"""`--backend torch`. Importing anything of this package imports torch."""

import torch

from ...utils.gpus import Gpu
from ..protocol import Backend, BackendConfig
from .cpu import transformers_backend
from .gpu import open_torch_backend


def gpu_problem(gpu: Gpu) -> str | None:
    name, cuda = f"PyTorch {torch.__version__}", torch.version.cuda
    if not cuda:
        return f"{name} is built for the CPU alone"
    if int(cuda.partition(".")[0]) > gpu.driver // 1000:
        return f"{name} is built for CUDA {cuda}, and the driver runs CUDA {gpu.cuda_version}"
    if not torch.cuda.is_available():
        return f"{name} sees no GPU"
    if not any(_runs_on(architecture, gpu) for architecture in torch.cuda.get_arch_list()):
        return "{} has no kernels for compute capability {}.{}".format(name, *gpu.capability)
    return None


def _runs_on(architecture: str, gpu: Gpu) -> bool:
    """Compiled kernels, such as sm_80, run within their major version. The driver compiles compute_80 for any later."""
    form, _, number = architecture.partition("_")
    built = divmod(int(number.rstrip("af")), 10)
    return built <= gpu.capability and (form == "compute" or built[0] == gpu.capability[0])


def open_backend(config: BackendConfig) -> Backend:
    if config.gpu is None:
        return transformers_backend(config.load_module())
    device = f"cuda:{config.gpu.index}"
    return open_torch_backend(config.load_module(), device, config.precision, config.length, config.streams)
