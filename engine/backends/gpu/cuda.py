"""A CUDA device through NVIDIA's driver bindings: one stream of its own, device memory and pinned host memory."""

import ctypes
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from ...utils.errors import OutOfMemoryError, RunError, flag
from .device import Launch


def _call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """The bindings give a status and then the results. They raise nothing."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError(f"The GPU is out of memory ({function.__name__}).")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RunError(
            f"{function.__name__} failed with {status.name}. Run qaeval doctor, or give {flag('device', 'cpu')}."
        )
    return results[0] if results else None


class CudaDevice:
    """It uses the device's primary context, as TensorRT and ONNX Runtime do. Its memory goes when it goes."""

    def __init__(self, index: int) -> None:
        _call(driver.cuInit, 0)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, index))
        self.activate()
        self._stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self.stream = int(self._stream)
        self._blocks: list[tuple[Callable[..., Any], Any]] = []  # each with the call that frees it
        self._thread = threading.local()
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

    def copy(self, target: int, source: int, size: int, count: int = 1, pitch: int = 0) -> None:
        if count == 1:
            _call(driver.cuMemcpyDtoDAsync, target, source, size, self._stream)
            return
        copy = driver.CUDA_MEMCPY2D()
        copy.srcMemoryType = copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.dstDevice, copy.srcPitch, copy.dstPitch = source, target, pitch, pitch
        copy.WidthInBytes, copy.Height = size, count
        _call(driver.cuMemcpy2DAsync, copy, self._stream)

    def record(self) -> Callable[[], None]:
        """Each thread has one event, so it must wait before it records again."""
        if not hasattr(self._thread, "event"):
            self._thread.event = _call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
            self._blocks.append((driver.cuEventDestroy, self._thread.event))
        event = self._thread.event
        _call(driver.cuEventRecord, event, self._stream)
        return lambda: _call(driver.cuEventSynchronize, event)

    def capture(self, launch: Launch) -> Launch:
        """What `launch` queues, as a CUDA graph. Capturing runs nothing."""
        _call(driver.cuStreamBeginCapture, self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            launch()
        except BaseException:
            driver.cuStreamEndCapture(self._stream)  # its status would only hide the cause
            raise
        graph = _call(driver.cuStreamEndCapture, self._stream)
        self._blocks.append((driver.cuGraphDestroy, graph))
        runnable = _call(driver.cuGraphInstantiate, graph, 0)
        self._blocks.append((driver.cuGraphExecDestroy, runnable))
        return lambda: _call(driver.cuGraphLaunch, runnable, self._stream)

    def release(self) -> None:
        _free(self._context, self._blocks)


def _free(context: object, blocks: list[tuple[Callable[..., Any], Any]]) -> None:
    """The collector may call this in any thread, so that thread's own context is put back."""
    _call(driver.cuCtxPushCurrent, context)
    while blocks:
        _call(*blocks.pop())
    _call(driver.cuCtxPopCurrent)
