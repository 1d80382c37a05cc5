"""What the GPU backend keeps on the device. All of it is allocated once, and serves every shape that fits."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ...types import Batch
from ..protocol import round_up
from .device import Device, Tensor
from .shapes import Budget, memory_slots

_PITCH_ALIGNMENT = 512  # that of the driver's own pitched allocations, which its strided copies ask for


class Buffer:
    """Device memory, with pinned host memory of the same size unless it is not `staged`."""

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

    def copy_from(self, source: "Buffer", count: int, start: int = 0, to: int = 0) -> None:
        """Queue a copy of `count` elements, from `start` in `source` to `to` in this buffer."""
        item = self._dtype.itemsize
        self._device.copy(self.tensor(to + count).address + to * item, source._address + start * item, count * item)

    def request(self, *shape: int) -> np.ndarray:
        """Queue a copy to the host. The array holds it once that has run, and until the next request."""
        host = self._host[: math.prod(shape)]
        self._device.download(host, self._address)
        return host.reshape(shape)


class RowBuffers:
    """Tensors of one shape in one allocation, so that one copy moves a row of them all."""

    def __init__(self, device: Device, dtype: DTypeLike, names: Sequence[str], elements: int) -> None:
        self._device, self._dtype, self._names = device, np.dtype(dtype), names
        self._pitch = round_up(elements * self._dtype.itemsize, _PITCH_ALIGNMENT)
        self._address = device.allocate(self._pitch * len(names))

    def _row(self, row: int, shape: Sequence[int]) -> int:
        return self._address + row * math.prod(shape) * self._dtype.itemsize

    def tensors(self, rows: int, shape: Sequence[int], first: int = 0) -> dict[str, Tensor]:
        """`rows` rows of `shape` in each, from row `first` on."""
        if self._row(first + rows, shape) > self._address + self._pitch:
            raise ValueError(f"{first + rows} rows of shape {shape} overrun a buffer of {self._pitch} bytes.")
        start = self._row(first, shape)
        return {
            name: Tensor(start + n * self._pitch, (rows, *shape), self._dtype) for n, name in enumerate(self._names)
        }

    def move(self, shape: Sequence[int], source: int, target: int, rows: int = 1) -> None:
        size = rows * math.prod(shape) * self._dtype.itemsize
        self._device.copy(self._row(target, shape), self._row(source, shape), size, len(self._names), self._pitch)


class EncoderInputs:
    """The buffers from which an encoder reads one batch. They serve the next only once that batch has run."""

    def __init__(self, device: Device, budget: Budget, pad_token: int) -> None:
        self._budget, self._pad_token = budget, pad_token
        rows, longest = max(budget.rows.values()), max(budget.rows)
        sizes = {"ids": max(budget.tokens, longest), "bounds": 4 * rows, "lengths": rows, "cap": 1}
        sizes |= {"band": longest, "slots": memory_slots(longest)}
        self._buffers = {name: Buffer(device, np.int32, size) for name, size in sizes.items()}

    def put(self, batch: Batch, **others: np.ndarray) -> dict[str, Tensor]:
        ids = batch.padded(self._budget.width(batch.width), self._pad_token)
        arrays = {"ids": ids, "bounds": batch.bounds, "lengths": batch.lengths} | others
        return {name: self._buffers[name].put(array) for name, array in arrays.items()}
