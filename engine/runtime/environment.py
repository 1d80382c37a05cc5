"""The versions and hardware that a result records. No package is imported to learn its version."""

from importlib import metadata
from typing import Any

from ..backends.choice import Runtime, find_gpu
from ..utils import hardware
from ..utils.version import __version__


def installed(*packages: str) -> dict[str, str]:
    """The version of each of `packages` that is installed."""
    return {name: found.version for name in packages for found in metadata.distributions(name=name)}


def answer_versions(runtime: Runtime) -> dict[str, str]:
    """The packages that shape answers."""
    return {"qaeval": __version__} | installed("tokenizers", *runtime.spec.packages)


def describe_hardware(device: str) -> dict[str, Any]:
    gpu = find_gpu(device)
    card = {"gpu": gpu.name, "gpu_memory_gb": round(gpu.memory / 1e9), "cuda_driver": gpu.cuda_version} if gpu else {}
    return hardware.describe_host() | card
