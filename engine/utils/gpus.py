"""Finds NVIDIA GPUs by asking the driver itself, so that one is seen even where no GPU package is installed."""

import ctypes
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError, flag

_NO_GPU = (34, 100)  # cuInit's answers for the toolkit's stub library, and for no device
_MAJOR, _MINOR = 75, 76  # attributes of the compute capability
_LEAST_CAPABILITY = 7, 5  # of CUDA 13, and of TensorRT 11
_FIX = f"Install or reload the NVIDIA driver, or give {flag('device', 'cpu')}."


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: tuple[int, int]
    memory: int
    driver: int  # the newest CUDA that the driver runs, as 13000 for 13.0

    @property
    def has_bf16(self) -> bool:
        return self.capability >= (8, 0)

    @property
    def cuda_version(self) -> str:
        return f"{self.driver // 1000}.{self.driver % 1000 // 10}"

    @property
    def runs_cuda_13(self) -> bool:
        return self.driver >= 13000 and self.capability >= _LEAST_CAPABILITY

    def require(self, runtime: str, cuda: int) -> None:
        """`runtime` needs that major version of CUDA."""
        if self.capability < _LEAST_CAPABILITY:
            raise InputError(f"{self.name} is too old for {runtime}, which needs compute capability 7.5.")
        if self.driver < 1000 * cuda:
            raise InputError(
                f"{runtime} needs CUDA {cuda}, and the driver runs CUDA {self.cuda_version}. Install its release 580."
            )


def find_gpus() -> list[Gpu]:
    """The visible GPUs. One that is there but does not answer is an error, never a reason to take the CPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        status = driver.cuInit(0)
    except OSError:
        status = _NO_GPU[0]
    if status in _NO_GPU:
        if _device_files() and "CUDA_VISIBLE_DEVICES" not in os.environ:
            raise InputError(f"This machine has an NVIDIA GPU, but no CUDA driver answers for it. {_FIX}")
        return []

    def ask(function: str, *arguments: int, kind: type[ctypes.c_int | ctypes.c_size_t] = ctypes.c_int) -> int:
        value = kind()
        _require(getattr(driver, function)(ctypes.byref(value), *arguments))
        return value.value

    _require(status)
    gpus = []
    for index in range(ask("cuDeviceGetCount")):
        device, name = ask("cuDeviceGet", index), ctypes.create_string_buffer(256)
        _require(driver.cuDeviceGetName(name, len(name), device))
        capability = ask("cuDeviceGetAttribute", _MAJOR, device), ask("cuDeviceGetAttribute", _MINOR, device)
        memory = ask("cuDeviceTotalMem_v2", device, kind=ctypes.c_size_t)
        gpus.append(Gpu(index, name.value.decode(), capability, memory, ask("cuDriverGetVersion")))
    return gpus


def _device_files() -> list[Path]:
    return list(Path("/dev").glob("nvidia[0-9]*"))


def _require(status: int) -> None:
    if status:
        raise InputError(f"The NVIDIA driver fails with CUDA error {status}. {_FIX}")
