"""What the GPU backend needs of a device and of a runtime, and the buffers that it keeps on the device."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Device(Protocol):
    """Memory and one stream. Copies are queued, and are done only after `synchronize`."""

    def activate(self) -> None:
        """Make this the calling thread's device."""

    def allocate(self, size: int) -> int:
        """The address of `size` zeroed bytes."""

    def staging(self, size: int) -> np.ndarray:
        """Host bytes that queued copies can use."""

    def upload(self, address: int, host: np.ndarray) -> None: ...

    def download(self, host: np.ndarray, address: int) -> None: ...

    def synchronize(self) -> None: ...


Launch = Callable[[], None]


class Program(Protocol):
    """One graph, loaded by a runtime."""

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        """A call that queues the graph on these tensors. It may be made again and again."""


class Buffer:
    """Device memory that is allocated once, and serves every shape that fits."""

    def __init__(self, device: Device, dtype: DTypeLike, elements: int, staged: bool = True) -> None:
        self._device, self._dtype, self._elements = device, np.dtype(dtype), elements
        size = elements * self._dtype.itemsize
        self._address = device.allocate(size)
        self._host = device.staging(size).view(self._dtype) if staged else np.empty(0)

    def tensor(self, *shape: int) -> Tensor:
        if math.prod(shape) > self._elements:
            raise ValueError(f"A tensor of shape {shape} overruns a buffer of {self._elements} elements.")
        return Tensor(self._address, shape, self._dtype)

    def put(self, values: np.ndarray) -> Tensor:
        tensor, host = self.tensor(*values.shape), self._host[: values.size]
        host[:] = values.ravel()
        self._device.upload(self._address, host)
        return tensor

    def request(self, *shape: int) -> np.ndarray:
        """Queue a copy to the host. The array holds it after `synchronize`, and until the next request."""
        host = self._host[: math.prod(shape)]
        self._device.download(host, self._address)
        return host.reshape(shape)
