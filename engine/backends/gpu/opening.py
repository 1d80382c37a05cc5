"""Opens a GPU backend, with a budget that the GPU's free memory allows."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ...utils.errors import OutOfMemoryError, flag
from ...utils.progress import log
from ..protocol import MAX_HALVINGS, BackendConfig
from .assembly import AnyBudget, DeviceBackend, device_backend, fit_budget
from .backend import GpuReader
from .device import Device, Program

if TYPE_CHECKING:
    from .cuda import CudaDevice

D = TypeVar("D", bound=Device)


def require_room(name: str, weights: int, free_memory: int) -> None:
    if weights >= free_memory:
        raise OutOfMemoryError(
            f"The weights of {name} take {weights / 1e9:.2f} GB, and the GPU has {free_memory / 1e9:.2f} GB free. Free "
            f"some, or use a smaller model or {flag('device', 'cpu')}."
        )


def open_gpu_backend(
    new_device: Callable[[], D],
    load: Callable[[D, AnyBudget], Sequence[Program]],
    reader: GpuReader,
    free_memory: int,
    length: int,
    streams: int,
) -> DeviceBackend:
    """The backend, warmed up. `free_memory` is what the weights leave.

    Running out of memory on the way halves the budget and starts over, on a new stream: the old one may have been
    left in the middle of a capture.
    """
    memory = int(0.7 * max(free_memory, 0))  # the rest is for the runtime's libraries, and what its allocator strands
    halvings = 0
    while True:
        budget, device = fit_budget(reader, memory, halvings), new_device()
        if budget.longest < length:
            log.warning("The GPU's free memory holds inputs of %d tokens. A longer one stops the run.", budget.longest)
        try:
            return device_backend(device, load(device, budget), reader, budget, streams, length)
        except OutOfMemoryError as error:
            if halvings == MAX_HALVINGS:
                raise OutOfMemoryError(
                    f"{error.quoted} Free some of it, lower {flag('length')}, or give {flag('device', 'cpu')}."
                ) from None
        halvings += 1
        log.warning("The GPU ran out of memory, so batches are halved (%d of %d times).", halvings, MAX_HALVINGS)
        gc.collect()
        device.release()


def open_graphs(config: BackendConfig, load: Callable[[Path, "CudaDevice", AnyBudget], Program]) -> DeviceBackend:
    """A reader's ONNX graphs, in a runtime that works on NVIDIA's driver."""
    from .cuda import CudaDevice

    graphs = config.graphs
    assert config.gpu and graphs and graphs.geometry
    weights = sum(config.graph_files[0].with_name(name).stat().st_size for name in graphs.files)
    free_memory = CudaDevice(config.gpu.index).free_memory()
    require_room(config.card.name, weights, free_memory)
    return open_gpu_backend(
        partial(CudaDevice, config.gpu.index),
        lambda device, budget: [load(path, device, budget) for path in config.graph_files],
        GpuReader(config.card, graphs.geometry, config.precision, graphs.version),
        free_memory - weights,
        config.length,
        config.streams,
    )
