"""A CUDA device through NVIDIA's driver bindings: one stream of its own, device memory and pinned host memory."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from ...utils.errors import OutOfMemoryError, RunError


def _call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """The bindings give a status and then the results. They raise nothing."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError(f"The GPU is out of memory ({function.__name__}).")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RunError(f"{function.__name__} failed with {status.name}. Run qaeval doctor, or give --device cpu.")
    return results[0] if results else None


class CudaDevice:
    """It uses the device's primary context, as TensorRT and ONNX Runtime do. Its memory goes when it goes."""

    def __init__(self, index: int) -> None:
        _call(driver.cuInit, 0)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, index))
        self.activate()
        self._stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self.stream = int(self._stream)
        self._blocks: list[tuple[Callable[..., Any], int]] = []
        weakref.finalize(self, _free, self._context, self._blocks).atexit = False

    def activate(self) -> None:
        _call(driver.cuCtxSetCurrent, self._context)

    def free_memory(self) -> int:
        return _call(driver.cuMemGetInfo)

    def allocate(self, size: int) -> int:
        address = int(_call(driver.cuMemAlloc, size))  # aligned to 256 bytes, as TensorRT requires
        self._blocks.append((driver.cuMemFree, address))
        _call(driver.cuMemsetD8Async, address, 0, size, self._stream)
        return address

    def staging(self, size: int) -> np.ndarray:
        address = int(_call(driver.cuMemHostAlloc, size, 0))
        self._blocks.append((driver.cuMemFreeHost, address))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def upload(self, address: int, host: np.ndarray) -> None:
        _call(driver.cuMemcpyHtoDAsync, address, host.ctypes.data, host.nbytes, self._stream)

    def download(self, host: np.ndarray, address: int) -> None:
        _call(driver.cuMemcpyDtoHAsync, host.ctypes.data, address, host.nbytes, self._stream)

    def synchronize(self) -> None:
        _call(driver.cuStreamSynchronize, self._stream)

    def release(self) -> None:
        """Give all memory back now. No buffer of this device may be used afterwards."""
        _free(self._context, self._blocks)


def _free(context: object, blocks: list[tuple[Callable[..., Any], int]]) -> None:
    """The collector may call this in any thread, so that thread's own context is put back."""
    _call(driver.cuCtxPushCurrent, context)
    while blocks:
        _call(*blocks.pop())
    _call(driver.cuCtxPopCurrent)
